"""The Lua scripts of the Redis store. Redis runs each script atomically, including its lease check.

Every script takes these KEYS: the job's header (hash), events (list), log lines (sorted set) and blobs (hash), then
the store's job names (sorted set) and format. ARGV is the job's name, a lease token, the lease's duration in seconds,
and the script's own arguments.

The header's fields `owner` (the lease token), `expires`, `summary` and `request:FLAG` are part of the stored format.
"""

from archwright.storage.base import MAX_LOG_LINES, STORE_FORMAT

CONTROL_FLAG_PREFIX = "request:"

_PRELUDE = f"""
local header_key, events_key, log_key, blobs_key, names_key, format_key = unpack(KEYS)
local name, lease_token, lease_seconds = unpack(ARGV, 1, 3)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6  -- TIME returns seconds and microseconds.
local job_exists = redis.call('EXISTS', header_key) == 1
local holds_lease = redis.call('HGET', header_key, 'owner') == lease_token

local function is_leased()
  return tonumber(redis.call('HGET', header_key, 'expires')) > now
end

local function update_format_version()
  if tonumber(redis.call('GET', format_key) or 0) < {STORE_FORMAT} then
    redis.call('SET', format_key, {STORE_FORMAT})
  end
end

local function renew_lease()
  update_format_version()
  redis.call('HSET', header_key, 'owner', lease_token, 'expires', now + lease_seconds)
end

local function write_summary(summary)
  if summary ~= '' then redis.call('HSET', header_key, 'summary', summary) end
end
"""

# Arguments: the batch's position and summary, then four lists, each preceded by its item count: events, blobs to write
# (key, value), keys of blobs to delete, and log lines (line number, text).
_WRITE_BATCH = f"""
local next_index = 4  -- The prelude has read the first three arguments.
local function read_argument()
  next_index = next_index + 1
  return ARGV[next_index - 1]
end

local position = tonumber(read_argument())
local summary = read_argument()
local journal_length = redis.call('LLEN', events_key)
if not holds_lease or journal_length < position then return 0 end
renew_lease()
if journal_length > position then return 1 end  -- A repeated batch, or a lease renewal.

for _ = 1, tonumber(read_argument()) do
  redis.call('RPUSH', events_key, read_argument())
end
for _ = 1, tonumber(read_argument()) do
  local key = read_argument()
  redis.call('HSET', blobs_key, key, read_argument())
end
for _ = 1, tonumber(read_argument()) do
  redis.call('HDEL', blobs_key, read_argument())
end
for _ = 1, tonumber(read_argument()) do
  local line_number = read_argument()
  -- A sorted set's members are unique, so the line number is also a prefix of the text.
  redis.call('ZADD', log_key, line_number, line_number .. ' ' .. read_argument())
end
-- Keep the last MAX_LOG_LINES lines: a negative rank counts from the end.
redis.call('ZREMRANGEBYRANK', log_key, 0, {-MAX_LOG_LINES - 1})
write_summary(summary)
return 1
"""

# When memory is exhausted, Redis rejects a script that starts with `#!lua` before it runs, so no write is partial.
# `allow-oom` exempts the scripts that stop, inspect or delete a job.
CREATE_JOB = f"""#!lua {_PRELUDE}
if not job_exists then
  redis.call('ZADD', names_key, now, name)
  holds_lease = true
end
{_WRITE_BATCH}"""

COMMIT = f"#!lua {_PRELUDE}{_WRITE_BATCH}"

ACQUIRE_LEASE = f"""#!lua flags=allow-oom {_PRELUDE}
if not job_exists or (is_leased() and not holds_lease) then return 0 end
renew_lease()
return 1
"""

RELEASE_LEASE = f"""#!lua flags=allow-oom {_PRELUDE}
if not holds_lease then return end
update_format_version()
redis.call('HSET', header_key, 'owner', '', 'expires', 0)
write_summary(ARGV[4])
"""

SET_CONTROL_FLAG = f"""#!lua flags=allow-oom {_PRELUDE}
if not job_exists then return end
local flag, value = unpack(ARGV, 4, 5)
update_format_version()
redis.call('HSET', header_key, '{CONTROL_FLAG_PREFIX}' .. flag, value)
"""

DELETE_JOB = f"""#!lua flags=allow-oom {_PRELUDE}
if not job_exists or (is_leased() and not holds_lease) then return 0 end
update_format_version()
redis.call('DEL', header_key, events_key, log_key, blobs_key)
redis.call('ZREM', names_key, name)
return 1
"""

GET_JOB_HEADER = f"""#!lua flags=no-writes {_PRELUDE}
if not job_exists then return end
return {{is_leased() and 1 or 0, redis.call('HGETALL', header_key)}}
"""
