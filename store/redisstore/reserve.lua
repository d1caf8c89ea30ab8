-- Makes all of a reservation's charges or none, with the arithmetic of
-- internal/core/counter, for each of several reservations. It follows sets.lua.
--
-- KEYS  for each reservation its counters and, if the bound applies, the set of
--       counters that its grant has chosen and the two keys of each counter's
--       session, if it has one; then the key of the note
-- ARGV  the reservations (see script.go), and the number of this command among
--       those that use the note, which is left out if all of them are probes
--
-- It returns the reservations' answers in one string. Each starts with a letter:
--
--   a  admitted
--   A  admitted; then how many charges were counted later than asked, and each one's index and time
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
local HEADER_SIZE, CHARGE_SIZE, CHOSEN_AT = 33, 66, 49 -- in bytes; a header ends with the ID, and a charge with its value

local packed, number = ARGV[1], ARGV[2]
local answers, cursor, base, wrote = '', 1, 0, false
local changes = {false, false, false, false, false, false} -- for each charge its state, its expiry and its key's life

-- One read serves all of the reservations. Lua can pass on no more than 8,000 values at once.
local stored, written = call('MGET', unpack(KEYS, 1, math.min(#KEYS, 7000))), {}
for i = #stored + 1, #KEYS do stored[i] = call('MGET', KEYS[i])[1] end

-- If the note has this number, go-redis is repeating a command whose reply was lost.
local note = number and stored[#KEYS]
if note and read('<d', note) >= read('<d', number) then return note:sub(9) end

while cursor <= #packed do
  local count, bound, probe = read('<ddB', packed, cursor)
  cursor = cursor + HEADER_SIZE

  local longest, slowest, times, failure, added, sessions, ahead = 0, 0, nil, nil, 0, 0, nil
  local start, asked = cursor, nil
  for i = 1, count do
    local kind, time, window, windowEnd, cost, max, burst, chosen = read('<BddddddB', packed, cursor)
    cursor, asked = cursor + CHARGE_SIZE, time

    -- Each branch sets either fitsAt, or the new state and when it expires. A key that
    -- lives long enough already is only overwritten, which is much cheaper for Redis.
    local key, now, fitsAt, state, expiry = KEYS[base + i], time, nil, nil, nil
    local old = written[key] or stored[base + i]
    local isNew, livesLongEnough = not old, false
    if chosen == SESSION then sessions = sessions + 1 end

    if kind == DISTINCT then
      local value = packed:sub(cursor - 16, cursor - 1)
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
          windowEnd, spent, livesLongEnough = oldEnd, oldSpent, true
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
        local stop, id = #old, ''
        held, expiry = held + cost, now + window
        if kind ~= SLIDING then
          id = packed:sub(start - 16, start - 1)
        elseif first < stop then -- The newest entry may take this charge too.
          local ends, spent = read('<dd', old, stop - 15)
          if ends >= expiry or stop - first + 1 >= 16 * PARTS and ends > expiry - 1 - (expiry - 1) % (window / PARTS) then
            cost, stop, livesLongEnough = cost + spent, stop - 16, true
            if ends > expiry then expiry = ends end
          end
        end
        state = pack('<ddc0ddc0', now, held, old:sub(first, stop), expiry, cost, id)
      end
    end

    if state and not fitsAt then
      -- A sliding counter's key also outlives what may yet join its newest entry.
      local life = not livesLongEnough and expiry - time + GRACE + (kind == SLIDING and window / PARTS or 0)
      changes[3 * i - 2], changes[3 * i - 1], changes[3 * i] = state, expiry, life
      if now ~= time then times = (times or '') .. pack('<dd', i - 1, now) end
      if chosen > 0 and isNew then added = added + 1 end
    elseif fitsAt and fitsAt - time > longest then
      longest, slowest = fitsAt - time, i
    end
  end

  local grantSet = bound > 0 and KEYS[base + count + 1]
  if failure then
    answers = answers .. failure
  elseif longest > 0 then
    answers = answers .. pack('<c1dd', 'R', slowest - 1, longest)
  elseif grantSet and added > 0 and live(grantSet, asked) + added > bound then
    answers = answers .. 'F'
  else
    answers = answers .. (times and pack('<c1dc0', 'A', #times / 16, times) or 'a')
    local sessionAt = base + count + 2
    for i = 1, probe == 1 and 0 or count do
      local key, state, expiry, life = KEYS[base + i], changes[3 * i - 2], changes[3 * i - 1], changes[3 * i]
      if not life then
        call('SET', key, state, 'KEEPTTL')
      elseif type(state) == 'string' then
        call('PSETEX', key, ceil(life / 1000), state)
      else
        put(key, state[1], state[2])
        tidy(key, state[3], asked)
      end
      if cursor <= #packed then written[key] = state end
      local chosen = grantSet and packed:byte(start + (i - 1) * CHARGE_SIZE + CHOSEN_AT) or 0
      if chosen > 0 then list(grantSet, key, expiry, asked) end
      if chosen == SESSION then
        list(KEYS[sessionAt + 1], KEYS[sessionAt], list(KEYS[sessionAt], key, expiry, asked), asked)
        sessionAt = sessionAt + 2
      end
      wrote = true
    end
  end
  base = base + count + (grantSet and 1 or 0) + 2 * sessions
end

if wrote then
  call('PSETEX', KEYS[#KEYS], NOTE_LIFE, number .. answers)
end
return answers
