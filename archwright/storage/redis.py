"""The store in Redis 7 or later. Each write is one Lua script, which checks the lease before it changes anything."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from typing import Any, override
from urllib.parse import parse_qs, urlsplit

import redis

from archwright.core.errors import InputError
from archwright.job.status import JobSummary
from archwright.storage import redis_scripts
from archwright.storage.base import (
    ControlFlag,
    ControlFlags,
    JobHeader,
    LeaseLostError,
    LogLine,
    Store,
    StoredEvent,
    StoreFullError,
    StoreUnavailableError,
    WriteBatch,
    get_lease_seconds,
    validate_format,
)

PASSWORD_VARIABLE = "ARCHWRIGHT_STORE_PASSWORD"

# These keys are part of the stored format. A job's name is a suffix, so that two jobs' keys never collide.
_FORMAT_KEY = "archwright:format"
_NAMES_KEY = "archwright:names"
_HEADER_PREFIX = "archwright:head:"
_EVENTS_PREFIX = "archwright:events:"
_LOG_PREFIX = "archwright:lines:"
_BLOBS_PREFIX = "archwright:blobs:"

_MIN_REDIS_VERSION = 7
_CONNECT_TIMEOUT_SECONDS = 5
_SOCKET_TIMEOUT_SECONDS = 60
_EVENTS_PER_PAGE = 10_000
_PERSISTENCE_FAILED_CODE = "MISCONF"
"""The error code with which Redis rejects writes when it can't write to its disk."""


class RedisStore(Store):
    """A store in a Redis server, which a cluster can share. The password comes from ARCHWRIGHT_STORE_PASSWORD.

    Args:
        url: A `redis://` or `rediss://` URL without a password.
    """

    def __init__(self, url: str) -> None:
        validate_no_password(url)
        self.url = url
        try:
            if not urlsplit(url).hostname:
                raise ValueError("the host name is missing")
            self._client: Any = redis.Redis.from_url(
                url,
                password=os.environ.get(PASSWORD_VARIABLE) or None,
                socket_connect_timeout=_CONNECT_TIMEOUT_SECONDS,
                socket_timeout=_SOCKET_TIMEOUT_SECONDS,
            )
            with self._translate_errors():  # The first request raises TypeError for an unknown option in the URL.
                stored_format = int(self._client.get(_FORMAT_KEY) or 0)
        except InputError:  # A subclass of ValueError, which the next clause must not catch.
            raise
        except (ValueError, TypeError) as error:
            raise InputError(f"{url} is not a Redis URL: {error}") from error
        validate_format(stored_format, url)

    @override
    def validate_durability(self) -> None:
        fsync_config = {}
        with self._translate_errors():
            server_info = self._client.info()
            with suppress(redis.ResponseError):  # A managed Redis, or an ACL, may forbid CONFIG.
                fsync_config = self._client.config_get("*appendfsync*")
        version = str(server_info["redis_version"])
        major_version = int(version.partition(".")[0])
        if major_version < _MIN_REDIS_VERSION:
            raise InputError(f"{self.url} is Redis {version}; Archwright needs {_MIN_REDIS_VERSION}.0 or later")
        required_config_lines = []
        if not server_info.get("aof_enabled"):
            required_config_lines.append("appendonly yes")
        if not server_info.get("aof_enabled") or fsync_config.get("appendfsync") == "no":
            required_config_lines.append("appendfsync always")
        if fsync_config.get("no-appendfsync-on-rewrite") == "yes":
            required_config_lines.append("no-appendfsync-on-rewrite no")
        if server_info.get("maxmemory_policy") != "noeviction":
            required_config_lines.append("maxmemory-policy noeviction")
        if required_config_lines:
            message = f"{self.url} could lose a job's data. Put these lines in its redis.conf:"
            raise InputError("\n".join([message, *required_config_lines]))

    @override
    def create_job(self, name: str, lease_token: str, batch: WriteBatch) -> bool:
        return bool(self._run_script(redis_scripts.CREATE_JOB, name, *_encode_batch(batch), lease_token=lease_token))

    @override
    def acquire_lease(self, name: str, lease_token: str) -> bool:
        return bool(self._run_script(redis_scripts.ACQUIRE_LEASE, name, lease_token=lease_token))

    @override
    def commit(self, name: str, lease_token: str, batch: WriteBatch) -> None:
        if not self._run_script(redis_scripts.COMMIT, name, *_encode_batch(batch), lease_token=lease_token):
            raise LeaseLostError(f"this process no longer holds the lease of {name}")

    @override
    def release_lease(self, name: str, lease_token: str, summary: JobSummary | None = None) -> None:
        self._run_script(redis_scripts.RELEASE_LEASE, name, _encode_summary(summary), lease_token=lease_token)

    @override
    def set_control_flag(self, name: str, flag: ControlFlag, value: bool | int) -> None:
        self._run_script(redis_scripts.SET_CONTROL_FLAG, name, flag.value, json.dumps(value))

    @override
    def delete_job(self, name: str, lease_token: str) -> bool:
        return bool(self._run_script(redis_scripts.DELETE_JOB, name, lease_token=lease_token))

    @override
    def list_job_names(self) -> list[str]:
        with self._translate_errors():
            return [name.decode() for name in self._client.zrange(_NAMES_KEY, 0, -1)]

    @override
    def get_job_header(self, name: str) -> JobHeader | None:
        reply = self._run_script(redis_scripts.GET_JOB_HEADER, name)
        if reply is None:
            return None
        is_leased, keys_and_values = reply
        fields = {key.decode(): value for key, value in batched(keys_and_values, 2, strict=True)}
        stored_flags = {
            key.removeprefix(redis_scripts.CONTROL_FLAG_PREFIX): json.loads(value)
            for key, value in fields.items()
            if key.startswith(redis_scripts.CONTROL_FLAG_PREFIX)
        }
        summary = json.loads(fields.get("summary", "{}"))
        return JobHeader(summary, ControlFlags.from_stored(stored_flags), bool(is_leased))

    @override
    def read_events(self, name: str) -> list[StoredEvent]:
        events: list[StoredEvent] = []
        while True:  # In pages, so that a long journal doesn't block the server's other clients.
            start = len(events)
            with self._translate_errors():
                page = self._client.lrange(_EVENTS_PREFIX + name, start, start + _EVENTS_PER_PAGE - 1)
            events.extend(json.loads(event) for event in page)
            if len(page) < _EVENTS_PER_PAGE:
                return events

    @override
    def read_log_lines(self, name: str, after: int = 0) -> list[LogLine]:
        with self._translate_errors():
            members = self._client.zrangebyscore(_LOG_PREFIX + name, after + 1, "+inf")
        log_lines = []
        for member in members:
            line_number, _, text = member.decode().partition(" ")
            log_lines.append((int(line_number), text))
        return log_lines

    @override
    def read_blob(self, name: str, key: str) -> bytes | None:
        with self._translate_errors():
            blob: bytes | None = self._client.hget(_BLOBS_PREFIX + name, key)
        return blob

    def _run_script(self, script: str, name: str, *arguments: Any, lease_token: str = "") -> Any:
        job_keys = [prefix + name for prefix in (_HEADER_PREFIX, _EVENTS_PREFIX, _LOG_PREFIX, _BLOBS_PREFIX)]
        with self._translate_errors():
            return self._client.register_script(script)(
                keys=[*job_keys, _NAMES_KEY, _FORMAT_KEY], args=[name, lease_token, get_lease_seconds(), *arguments]
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError as error:
            raise InputError(
                f"{self.url} rejected the password; set {PASSWORD_VARIABLE} to the server's password"
            ) from error
        except redis.RedisError as error:
            error_code = getattr(error, "status_code", None)  # A cluster's older redis-py may lack the attribute.
            if isinstance(error, redis.exceptions.OutOfMemoryError) or error_code == _PERSISTENCE_FAILED_CODE:
                raise StoreFullError(f"the store {self.url} is full ({error})") from error
            raise StoreUnavailableError(f"can't reach the store {self.url} ({error})") from error


def validate_no_password(url: str) -> None:
    """Raise `InputError` if the user information or query of `url` has a password. The message omits `url`."""
    # `urlsplit` would miss a password that contains an unescaped "/", "?" or "#".
    user_info = url.partition("://")[2].rpartition("@")[0]
    query = url.partition("?")[2]
    if ":" in user_info or "password" in parse_qs(query):
        raise InputError(
            f"a password in a store's URL would show in logs and job listings; put it in {PASSWORD_VARIABLE}"
        )


def _encode_batch(batch: WriteBatch) -> list[Any]:
    """Return the arguments of the scripts CREATE_JOB and COMMIT."""
    written_blobs = {key: blob for key, blob in batch.blobs.items() if blob is not None}
    deleted_keys = [key for key, blob in batch.blobs.items() if blob is None]
    arguments: list[Any] = [batch.position, _encode_summary(batch.summary)]
    arguments.append(len(batch.events))
    arguments.extend(json.dumps(event) for event in batch.events)
    arguments.append(len(written_blobs))
    for key, blob in written_blobs.items():
        arguments.extend([key, blob])
    arguments.append(len(deleted_keys))
    arguments.extend(deleted_keys)
    arguments.append(len(batch.log_lines))
    for line_number, text in batch.log_lines:
        arguments.extend([line_number, text])
    return arguments


def _encode_summary(summary: JobSummary | None) -> str:
    """Encode None as the empty string, since Redis has no null argument."""
    return "" if summary is None else json.dumps(summary)
