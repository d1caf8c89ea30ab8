-- Writes values to the sets of a policy's memory. It follows bound.lua.
--
-- KEYS  the grant's; then each set, and after it the two keys of its session if it has one
-- ARGV  the time, the most counters, the most values, and for each set: a byte
--       that says whether it has a session, then each value's digest and expiry
--
-- It returns 0, or 1 if the grant had no room for some set. A set's empty member
-- holds the latest expiry of a value for which there was no room.

local MAX_VALUES = 10000
local now, maxCounters, maxValues = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

-- Returns how many values a set holds.
local function size(set)
  return live(set, now) - ((tonumber(call('ZSCORE', set, '')) or now) > now and 1 or 0)
end

local function write(set, packed, most)
  local room, skipped = most - size(set), nil
  for at = 2, #packed, 24 do
    local value, expiry = read('<c16d', packed, at)
    local old = tonumber(call('ZSCORE', set, value)) or now
    if old > now then
      call('ZADD', set, math.max(old, expiry), value)
    elseif room > 0 then
      room = room - 1
      call('ZADD', set, expiry, value)
    else
      skipped = math.max(expiry, skipped or expiry)
    end
  end
  if skipped then put(set, '', skipped) end
  return tidy(set, now, now)
end

local function writeInSession(set, session, sessions, packed)
  local name = set:sub(-43)
  put(session, name, now) -- a full Redis refuses this, and would not refuse once uncount has written
  uncount(name)
  local others = countedValues(now)
  local expiry = write(set, packed, math.min(1 + math.max(0, maxValues - others), MAX_VALUES))
  list(sessions, session, list(session, set, expiry, now), now)
  list(chosen, set, expiry, now)
  local count = size(set) - 1
  if count > 0 then
    call('ZADD', counts, count, name, others + count, '')
    call('PEXPIRE', counts, ceil((list(expiries, set, expiry, now) - now + GRACE) / 1000))
  end
end

local at, refused = 4, 0
for i = 4, #ARGV do
  local set, packed = KEYS[at], ARGV[i]
  if packed:byte() == 0 then
    write(set, packed, MAX_VALUES)
  elseif live(set, now) > 0 or live(chosen, now) < maxCounters then
    writeInSession(set, KEYS[at + 1], KEYS[at + 2], packed)
  else
    refused = 1
  end
  at = at + 1 + 2 * packed:byte()
end
return refused
