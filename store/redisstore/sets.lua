-- Starts the scripts that write sets. A set is a sorted set whose members are
-- digests, and whose scores are their expiries in Unix microseconds.

local pack, read, call, ceil = struct.pack, struct.unpack, redis.call, math.ceil
local GRACE = 60e6

-- Counts the values that are held at a time.
local function live(set, now)
  return call('ZCOUNT', set, now + 0.5, '+inf')
end

-- Returns the latest expiry in a set.
local function latest(set)
  return ceil(call('ZRANGE', set, -1, -1, 'WITHSCORES')[2] or -2^62)
end

-- Holds a value until the expiry or later. It always writes, because a full
-- Redis refuses only the first write of a script, and only one that may add data.
local function put(set, value, expiry)
  call('ZADD', set, math.max(expiry, tonumber(call('ZSCORE', set, value)) or expiry), value)
end

-- Drops the values that have expired by now, and lets the key outlive the rest
-- by the clock that shows time. It returns their latest expiry.
local function tidy(set, now, time)
  local expiry = latest(set)
  call('ZREMRANGEBYSCORE', set, '-inf', now)
  call('PEXPIRE', set, ceil((expiry - time + GRACE) / 1000))
  return expiry
end

-- Lists a key in a set until the expiry, by its name. It returns the set's latest expiry.
local function list(set, key, expiry, now)
  put(set, key:sub(-43), expiry)
  return tidy(set, now, now)
end

