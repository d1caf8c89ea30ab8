-- Starts the scripts that count values towards a grant's bound. It follows sets.lua.
--
-- KEYS  first the grant's three sorted sets, whose members are the names of keys:
--       chosen    the counters and sets that count, with their expiries
--       expiries  the sets that have values which count, with their expiries
--       counts    how many those are; the empty member has the total

local chosen, expiries, counts = KEYS[1], KEYS[2], KEYS[3]

local function countOf(name)
  return tonumber(call('ZSCORE', counts, name)) or 0
end

-- Stops counting a set's values.
local function uncount(name)
  local count = countOf(name)
  if count > 0 then
    call('ZREM', counts, name) -- first, because a full Redis would not let the script begin with ZADD
    call('ZADD', counts, math.max(0, countOf('') - count), '')
  end
  call('ZREM', expiries, name)
end

-- Returns how many values count at a time.
local function countedValues(now)
  local expired = call('ZCOUNT', expiries, '-inf', now)
  for _, name in ipairs(expired > 0 and call('ZRANGE', expiries, 0, expired - 1) or {}) do uncount(name) end
  if call('ZCARD', expiries) == 0 then call('DEL', counts) end
  return countOf('')
end

