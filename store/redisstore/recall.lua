-- Reads the sets of a policy's memory, which remember.lua writes.
--
-- KEYS  the sets
-- ARGV  the time, and for each set the digests of the values to look for
--
-- For each set it returns a byte, 1 if the set is full, and then doubles: the
-- latest expiry, and each value's. What the set does not have expires at that time.

local MAX_VALUES = 10000
local call, pack, now, answers = redis.call, struct.pack, tonumber(ARGV[1]), {}

for i, set in ipairs(KEYS) do
  local digests, latest = ARGV[i + 1], tonumber(call('ZRANGE', set, -1, -1, 'WITHSCORES')[2]) or now
  local live = latest > now
  local full = live and ((tonumber(call('ZSCORE', set, '')) or now) > now or call('ZCOUNT', set, now + 0.5, '+inf') >= MAX_VALUES)
  answers[#answers + 1] = pack('<Bd', full and 1 or 0, latest)
  for at = 1, #digests, 16 do
    answers[#answers + 1] = pack('<d', live and tonumber(call('ZSCORE', set, digests:sub(at, at + 15))) or now)
  end
end
return table.concat(answers)
