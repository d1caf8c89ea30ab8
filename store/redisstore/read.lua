-- Reads a counter. The states are those of reserve.lua.
--
-- KEYS  the counter
-- ARGV  its kind, and the time
--
-- It returns what is spent and how long until all of that is back, as two doubles.

local read, call, ceil = struct.unpack, redis.call, math.ceil
local FIXED, SLIDING, BUCKET, DISTINCT = 1, 2, 3, 5
local key, kind, now = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2])
local spent, ends = 0, now
local state = kind ~= DISTINCT and call('GET', key)

if kind == DISTINCT then
  spent = 1e6 * call('ZCOUNT', key, now + 0.5, '+inf')
  ends = ceil(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or now)
elseif not state then
  -- It has expired.
elseif kind == FIXED then
  ends, spent = read('<dd', state)
elseif kind == BUCKET then
  local last, _, refill, debt = read('<dddd', state)
  spent = ceil(debt - math.max(0, now - last) / 1e6 * refill - 0.5)
  ends = last + math.min(ceil(debt / refill * 1e6), 100 * 366 * 86400e6)
else
  for at = 17, #state, kind == SLIDING and 16 or 32 do
    local expiry, cost = read('<dd', state, at)
    if expiry > now and cost > 0 then spent, ends = spent + cost, expiry end
  end
end

if spent <= 0 or ends <= now then spent, ends = 0, now end
return struct.pack('<dd', spent, ends - now)
