-- Deletes counters and sets, which then no longer count. It follows bound.lua.
--
-- KEYS  the grant's, the list of its sessions, then those to delete

for i = 5, #KEYS do
  local name = KEYS[i]:sub(-43)
  call('DEL', KEYS[i])
  call('ZREM', chosen, name)
  call('ZREM', KEYS[4], name)
  uncount(name)
end
if call('ZCARD', expiries) == 0 then call('DEL', counts) end
return 0
