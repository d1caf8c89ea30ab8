-- Makes all of a reservation's charges or none, with the arithmetic of
-- internal/core/counter, for each of several reservations. It follows sets.lua.
--
-- KEYS  for each reservation its counters and, if the bound applies, the set of
--       counters that its grant has chosen and each counter's session, if it
--       has one; then the key of the note
-- ARGV  the reservations (see script.go), and the number of this command among
--       those that use the note, which is left out if all of them are probes
--
-- It returns the reservations' answers in one string. Each starts with a letter:
--
--   A  admitted; then the time at which each charge was counted
--   R  refused; then the charge's index and the wait
--   F  the grant has chosen too many counters
--   E  an error; then the charge's index, and a text with its length before it
--
-- Numbers travel and rest as little-endian doubles, since Lua's text forms keep only
-- 14 digits. Times are Unix microseconds, and amounts are millionths. A distinct
-- counter is a set. The others are strings, and the branch for each lists its numbers.
-- The kinds are branches of one loop, because Redis would create functions anew on each call.

local FIXED, SLIDING, BUCKET, DISTINCT = 1, 2, 3, 5
local PARTS, SLACK, HORIZON, NOTE_LIFE = 20, 0.5, 100 * 366 * 86400e6, '15000'
local SESSION = 2
local CHARGE_SIZE, CHOSEN_AT = 66, 49 -- in the bytes of a packed charge

local packed, number = ARGV[1], ARGV[2]
local answers, cursor, base, wrote = {}, 1, 0, false

while cursor <= #packed do
  local count, bound, probe, id
  count, bound, probe, id, cursor = read('<ddBc16', packed, cursor)

  -- The first read also gets the note. If that has this number, go-redis is
  -- repeating a command whose reply was lost.
  local states
  if base == 0 and number then
    local displaced = KEYS[count + 1]
    KEYS[count + 1] = KEYS[#KEYS]
    states = call('MGET', unpack(KEYS, 1, count + 1))
    KEYS[count + 1] = displaced
    local note = states[count + 1]
    if note and read('<d', note) >= read('<d', number) then return note:sub(9) end
  else
    states = call('MGET', unpack(KEYS, base + 1, base + count))
  end

  local longest, slowest, times, failure, added, sessions, ahead = 0, 0, 'A', nil, 0, 0, nil
  local start = cursor
  for i = 1, count do
    local kind, time, window, windowEnd, cost, max, burst, chosen, value
    kind, time, window, windowEnd, cost, max, burst, chosen, value, cursor = read('<BddddddBc16', packed, cursor)

    -- Each branch sets either fitsAt, or the new state and when it expires.
    local key, old, now, fitsAt, state, expiry = KEYS[base + i], states[i], time, nil, nil, nil
    local isNew = not old
    if chosen == SESSION then sessions = sessions + 1 end

    if kind == DISTINCT then
      local score = redis.pcall('ZSCORE', key, value)
      if type(score) == 'table' then
        failure = pack('<c1ddc0', 'E', i - 1, #score.err, score.err)
      else
        local last = latest(key) - window
        ahead = ahead or {} -- by key, the new values of this reservation's earlier charges
        isNew, now = last < -2^61 and not ahead[key], math.max(time, last)
        expiry = now + window
        if (tonumber(score) or now) <= now then
          local held = live(key, now)
          ahead[key] = (ahead[key] or 0) + 1
          local excess = held + ahead[key] - math.floor(max / 1e6)
          if excess > held then
            fitsAt = time + window
          elseif excess > 0 then
            fitsAt = ceil(call('ZRANGE', key, excess - held - 1, excess - held - 1, 'WITHSCORES')[2])
          end
        end
        -- A new value is half a microsecond short until its next use, so that
        -- release.lua can tell whether another call relies on it.
        state = {value, (tonumber(score) or now) > now and expiry or expiry - 0.5, now}
      end

    elseif old and (kind == FIXED and #old ~= 16 or kind == BUCKET and #old ~= 32 and #old ~= 40 or kind ~= BUCKET and (#old < 16 or #old % 16 ~= 0)) then
      failure = pack('<c1ddc0', 'E', i - 1, 13, 'it is damaged')

    elseif kind == FIXED then -- end, spent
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
        local slowed = debt > SLACK and refill > oldRefill and now < slowUntil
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
          local stop = #old
          expiry = now + window
          if first < stop then -- The newest entry may take this charge too.
            local ends, spent = read('<dd', old, stop - 15)
            if ends >= expiry or stop - first + 1 >= 16 * PARTS and ends > expiry - 1 - (expiry - 1) % (window / PARTS) then
              cost, stop = cost + spent, stop - 16
              if ends > expiry then expiry = ends end
            end
          end
          state = state .. old:sub(first, stop) .. pack('<dd', expiry, cost)
        else
          expiry = now + window
          state = state .. old:sub(first) .. pack('<dd', expiry, cost) .. id
        end
      end
    end

    if state and not fitsAt then
      -- The table is reused, to spare the collector: state at i, expiry at count + i.
      states[i], states[count + i] = state, expiry
      times = times .. pack('<d', now)
      if chosen > 0 and isNew then added = added + 1 end
    elseif fitsAt and fitsAt - time > longest then
      longest, slowest = fitsAt - time, i
    end
  end

  local time, grantSet = read('<d', packed, start + 1), bound > 0 and KEYS[base + count + 1]
  if failure then
    answers[#answers + 1] = failure
  elseif longest > 0 then
    answers[#answers + 1] = pack('<c1dd', 'R', slowest - 1, longest)
  elseif grantSet and added > 0 and live(grantSet, time) + added > bound then
    answers[#answers + 1] = 'F'
  else
    answers[#answers + 1] = times
    local sessionAt = base + count + 1
    for i = 1, probe == 1 and 0 or count do
      local key, state, expiry = KEYS[base + i], states[i], states[count + i]
      if type(state) == 'string' then
        call('PSETEX', key, ceil((expiry - time + GRACE) / 1000), state)
      else
        put(key, state[1], state[2])
        tidy(key, state[3], time)
      end
      local chosen = grantSet and packed:byte(start + (i - 1) * CHARGE_SIZE + CHOSEN_AT) or 0
      if chosen > 0 then list(grantSet, key, expiry, time) end
      if chosen == SESSION then
        sessionAt = sessionAt + 1
        list(KEYS[sessionAt], key, expiry, time)
      end
      wrote = true
    end
  end
  base = base + count + (grantSet and 1 or 0) + sessions
end

answers = answers[2] and table.concat(answers) or answers[1]
if wrote then
  call('PSETEX', KEYS[#KEYS], NOTE_LIFE, number .. answers)
end
return answers
