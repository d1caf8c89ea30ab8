-- Makes all of the charges or none, with the arithmetic of internal/counter.
--
-- KEYS  the counters, then a key for the note that this command has run
-- ARGV  the charges (see script.go), the reservation's ID, and the note's
--       lifetime in milliseconds, which a probe leaves out
--
-- A refusal returns {index, wait}. An admission returns the time at which each
-- charge was counted, packed. Numbers travel and rest as binary doubles, since
-- Lua's text forms keep only 14 digits.
--
-- The kinds are branches, not functions: Redis would build those anew each call.

local pack, read, call, ceil = struct.pack, struct.unpack, redis.call, math.ceil
local FIXED, SLIDING, BUCKET = 1, 2, 3
local GRACE, PARTS, SLACK, HORIZON = 60e6, 20, 0.5, 100 * 366 * 86400e6

local count = #KEYS - 1
local states = call('MGET', unpack(KEYS))
if states[count + 1] then
  return states[count + 1]
end

local longest, slowest, times, cursor = 0, 0, '', 1
for i = 1, count do
  local kind, time, window, windowEnd, cost, max, burst
  kind, time, window, windowEnd, cost, max, burst, cursor = read('<Bdddddd', ARGV[1], cursor)

  -- Each branch sets either fitsAt, or the new state and when it expires.
  local old, now, fitsAt, state, expiry = states[i], time, nil, nil, nil
  if old and (kind == FIXED and #old ~= 16 or kind == BUCKET and #old ~= 32 and #old ~= 40 or kind ~= BUCKET and (#old < 16 or #old % 16 ~= 0)) then
    return redis.error_reply('ERR the counter ' .. KEYS[i] .. ' is damaged')
  end

  if kind == FIXED then -- end, spent
    local spent = 0
    if old then
      local oldEnd, oldSpent = read('<dd', old)
      if time < oldEnd then
        if windowEnd < oldEnd then now = oldEnd - 1 end
        windowEnd, spent = oldEnd, oldSpent
      end
    end
    if cost > max - spent then
      fitsAt = windowEnd
    else
      state, expiry = pack('<dd', windowEnd, spent + cost), windowEnd
    end

  elseif cost > (kind == BUCKET and burst or max) or max == 0 then
    fitsAt = time + window

  elseif kind == BUCKET then -- last, slowUntil, refill a second, debt, and the refill that is held back if there is one
    local refill = max / (window / 1e6)
    local last, slowUntil, oldRefill, debt, heldBack = time, time, refill, 0, math.huge
    if old then
      last, slowUntil, oldRefill, debt = read('<dddd', old)
      if last > now then now = last end
      debt = math.max(0, debt - (now - last) / 1e6 * oldRefill)
      if #old == 40 and debt > SLACK then heldBack = read('<d', old, 33) end
    end
    local short = debt - (burst - cost)
    if short > SLACK then
      fitsAt = now + math.min(ceil((short - SLACK / 2) / oldRefill * 1e6), HORIZON)
    else
      local slowed = refill > oldRefill and now < slowUntil
      heldBack = math.min(heldBack, refill)
      refill = slowed and oldRefill or heldBack
      expiry = now + math.min(ceil((debt + cost) / refill * 1e6), HORIZON)
      state = pack('<dddd', now, slowed and slowUntil or expiry, refill, debt + cost)
      if slowed then state = state .. pack('<d', heldBack) end
    end

  else -- last, held, then entries, oldest first: expiry, cost, and for a concurrent one its ID
    local size, first, held = kind == SLIDING and 16 or 32, 17, 0
    if old then
      local last
      last, held = read('<dd', old)
      if last > now then now = last end
    else
      old = ''
    end
    -- Drop what has expired, and go on for as long as the charge would not fit.
    while first < #old do
      local ends, spent = read('<dd', old, first)
      if ends > now then
        if held <= max - cost then break end
        fitsAt = ends
      end
      held, first = held - spent, first + size
    end
    if not fitsAt then
      state = pack('<dd', now, held + cost)
      if kind == SLIDING then
        local length, stop = window / PARTS, #old
        expiry = now - now % length + length + window
        if first < stop then
          local ends, spent = read('<dd', old, stop - 15)
          if ends == expiry then cost, stop = cost + spent, stop - 16 end
        end
        state = state .. old:sub(first, stop) .. pack('<dd', expiry, cost)
      else
        expiry = now + window
        state = state .. old:sub(first) .. pack('<dd', expiry, cost) .. ARGV[2]
      end
    end
  end

  if not fitsAt then
    -- The table is reused, to spare the collector: state at i, lifetime at count + i.
    states[i], states[count + i] = state, ceil((expiry - time + GRACE) / 1000)
    times = times .. pack('<d', now)
  elseif fitsAt - time > longest then
    longest, slowest = fitsAt - time, i
  end
end

if longest > 0 then
  return {slowest - 1, longest}
end
if ARGV[3] then
  for i = 1, count do
    call('PSETEX', KEYS[i], states[count + i], states[i])
  end
  call('PSETEX', KEYS[count + 1], ARGV[3], times)
end
return times
