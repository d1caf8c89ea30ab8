-- Gives charges back. The states are those of reserve.lua.
--
-- KEYS  the counters, then for each a key for the note that it was given back
-- ARGV  the charges (see script.go), the reservation's ID, and a note's
--       lifetime in milliseconds

local pack, read, call = struct.pack, struct.unpack, redis.call
local FIXED, SLIDING, BUCKET, CONCURRENT, DISTINCT = 1, 2, 3, 4, 5
local PARTS = 20

local count, cursor = #KEYS / 2, 1
for i = 1, count do
  local kind, time, window, windowEnd, cost, value, _
  kind, time, window, windowEnd, cost, _, _, _, value, cursor = read('<BddddddBc16', ARGV[1], cursor)
  local old, state = kind ~= DISTINCT and call('GET', KEYS[i]), nil

  if kind == DISTINCT then
    -- Only to undo a charge just made, and only if it added the value and no call has used that since.
    if tonumber(call('ZSCORE', KEYS[i], value)) == time + window - 0.5 then
      call('ZREM', KEYS[i], value)
    end

  elseif not old then
    -- It has expired.

  elseif kind == FIXED then
    local ends, spent = read('<dd', old)
    if ends == windowEnd then
      state = pack('<dd', ends, math.max(0, spent - cost))
    end

  elseif kind == BUCKET then
    -- What has flowed in since may have paid for it already, and must not come back twice.
    local last, slowUntil, refill, debt = read('<dddd', old)
    local unpaid = math.max(0, cost - math.max(0, last - time) / 1e6 * refill)
    state = pack('<dddd', last, slowUntil, refill, math.max(0, debt - unpaid)) .. old:sub(33)

  elseif kind == SLIDING then
    local last, held = read('<dd', old)
    if time + window > last then -- or else its entry may be gone
      local entries = ''
      for at = 17, #old, 16 do
        local ends, spent = read('<dd', old, at)
        if ends >= time + window and ends <= time + window + window / PARTS then
          local back = math.min(cost, spent)
          spent, held, cost = spent - back, held - back, cost - back
        end
        entries = entries .. pack('<dd', ends, spent)
      end
      state = pack('<dd', last, held) .. entries
    end

  else
    local at = 0
    repeat -- the ID's bytes count only where an entry has its ID
      at = old:find(ARGV[2], at + 1, true)
    until not at or at > 1 and at % 32 == 1
    if at then
      local last, held = read('<dd', old)
      state = pack('<dd', last, held - read('<d', old, at - 8)) .. old:sub(17, at - 17) .. old:sub(at + 16)
    end
  end

  -- A slot needs no note: a repeat does not find its ID.
  if state and (kind == CONCURRENT or call('SET', KEYS[count + i], '', 'NX', 'PX', ARGV[3])) then
    call('SET', KEYS[i], state, 'KEEPTTL')
  end
end
return 0
