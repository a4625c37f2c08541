-- The one reading of Redis's clock, in microseconds. A whole batch happens at this moment.
local now
do
  local time = redis.call('TIME')
  now = time[1] * 1000000 + time[2]
end
