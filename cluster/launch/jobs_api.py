"""A client for Ray's Jobs API. Ray's own client has no timeouts, and lets the environment override the address."""

import hashlib
import ipaddress
import os
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from archwright.core.errors import InputError
from archwright.core.text_files import read_text

_TERMINAL_STATUSES = ("FAILED", "STOPPED", "SUCCEEDED")
_AUTHENTICATION_MODE_PATH = "authentication_mode"
_REQUEST_TIMEOUT_SECONDS = 20
_SUBMIT_TIMEOUT_SECONDS = 120
_UPLOAD_TIMEOUT_SECONDS = 600
_UPLOAD_ATTEMPT_COUNT = 2
_MAX_QUOTED_BODY_LENGTH = 500
_TRANSIENT_STATUS_CODES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class DashboardUnavailableError(InputError):
    """A request got no valid response, or a server error. It may have taken effect, and a retry may succeed."""


class _NotFoundError(InputError):
    """The dashboard has no such job, package or route."""


@dataclass(frozen=True)
class SubmissionStatus:
    """The status of a Ray job.

    Attributes:
        has_ended: Whether it has succeeded, failed or been stopped.
        exit_code: The exit code of its entrypoint, or None if the entrypoint has not exited.
        message: Ray's description of the status. After a failure, it includes the end of the entrypoint's output.
    """

    has_ended: bool
    exit_code: int | None
    message: str


class JobsApi:
    """A client that sends every request to `address` only. The constructor verifies the connection.

    Args:
        address: The URL of Ray's dashboard. The default scheme is http.

    Attributes:
        address: The normalized URL.

    Raises:
        InputError: If the address is invalid, or Ray's token is missing or rejected.
        DashboardUnavailableError: If no dashboard responds. Any method may raise it too.
    """

    def __init__(self, address: str) -> None:
        self.address = _normalize_address(address)
        self._session = requests.Session()
        self._session.trust_env = False  # Otherwise ~/.netrc would replace the token, or a proxy receive it.
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or True
        self._session.proxies = select_proxies(self.address)
        authentication_mode = self._send_request("GET", _AUTHENTICATION_MODE_PATH).get("authentication_mode")
        if authentication_mode != "disabled":
            self._session.headers["Authorization"] = f"Bearer {_read_token(self.address)}"
        self._send_request("GET", "version")  # Verifies the token.

    def upload_package(self, archive: bytes) -> str:
        """Upload a zip archive, which the cluster retains for at least ten minutes, and return its URI."""
        name = f"_ray_pkg_{hashlib.blake2b(archive, digest_size=16).hexdigest()}.zip"
        path = f"packages/gcs/{name}"
        for _ in range(_UPLOAD_ATTEMPT_COUNT):
            self._send_request("PUT", path, data=archive, timeout_seconds=_UPLOAD_TIMEOUT_SECONDS)
            # Ray deletes a package when its last job exits. This GET pins the package, or detects its deletion.
            if self._has_resource(path):
                break
        return f"gcs://{name}"

    def submit_job(
        self, submission_id: str, entrypoint: str, runtime_env: dict[str, Any], metadata: dict[str, str]
    ) -> None:
        """Start a Ray job unless one with `submission_id` exists, which makes a retry idempotent."""
        body = {
            "submission_id": submission_id,
            "entrypoint": entrypoint,
            "runtime_env": runtime_env,
            "metadata": metadata,
        }
        try:
            self._send_request("POST", "jobs/", json=body, timeout_seconds=_SUBMIT_TIMEOUT_SECONDS)
        except DashboardUnavailableError:
            if not self._has_resource(f"jobs/{submission_id}"):
                raise

    def get_job_status(self, submission_id: str) -> SubmissionStatus:
        """Return the status of a Ray job, or raise `InputError` if there is no such job."""
        record = self._send_request("GET", f"jobs/{submission_id}")
        if "status" not in record:
            raise DashboardUnavailableError(f"{self.address} responded without the job's status")
        return SubmissionStatus(
            has_ended=record["status"] in _TERMINAL_STATUSES,
            exit_code=record.get("driver_exit_code"),
            message=str(record.get("message")).strip(),
        )

    def stop_job(self, submission_id: str) -> bool:
        """Request that Ray stop a job, and return whether it has ended or never existed."""
        try:
            self._send_request("POST", f"jobs/{submission_id}/stop")
            return self.get_job_status(submission_id).has_ended
        except _NotFoundError:
            return True

    def _has_resource(self, path: str) -> bool:
        try:
            self._send_request("GET", path)
        except _NotFoundError:
            return False
        return True

    def _send_request(
        self, method: str, path: str, timeout_seconds: float = _REQUEST_TIMEOUT_SECONDS, **options: Any
    ) -> dict[str, Any]:
        url = f"{self.address}/api/{path}"
        try:
            response = self._session.request(method, url, timeout=timeout_seconds, allow_redirects=False, **options)
            self._validate_status(response, path)
            body = response.json() if response.content else {}
        except requests.exceptions.SSLError as error:
            raise DashboardUnavailableError(
                f"TLS to {self.address} failed ({error}); for a private CA, set REQUESTS_CA_BUNDLE"
            ) from error
        except requests.RequestException as error:
            raise DashboardUnavailableError(self._format_connection_error(type(error).__name__)) from error
        if not isinstance(body, dict):
            raise DashboardUnavailableError(self._format_connection_error("its response is not a JSON object"))
        return body

    def _validate_status(self, response: requests.Response, path: str) -> None:
        status_code = response.status_code
        if status_code < HTTPStatus.MULTIPLE_CHOICES:  # 2xx: success.
            return
        if status_code < HTTPStatus.BAD_REQUEST:  # 3xx: a redirect.
            location = response.headers.get("Location", "").partition("?")[0]
            raise InputError(
                f"{self.address} responded with HTTP {status_code}, a redirect to {location!r}, "
                "which is never followed; give --address the dashboard's own URL"
            )
        if status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(f"{self.address} rejected the token; set RAY_AUTH_TOKEN to the cluster's token")
        body_suffix = response.text.strip()[-_MAX_QUOTED_BODY_LENGTH:]
        message = f"{self.address} responded with HTTP {status_code}: {body_suffix}"
        if path == _AUTHENTICATION_MODE_PATH:  # The first request: the server is probably not a dashboard.
            message = self._format_connection_error(f"HTTP {status_code}")
        if status_code == HTTPStatus.NOT_FOUND:
            raise _NotFoundError(message)
        if status_code >= HTTPStatus.INTERNAL_SERVER_ERROR or status_code in _TRANSIENT_STATUS_CODES:
            raise DashboardUnavailableError(message)
        raise InputError(message)

    def _format_connection_error(self, cause: str) -> str:
        return f"no Ray dashboard responds at {self.address} ({cause}); it usually listens on port 8265"


def select_proxies(address: str) -> dict[str, str]:
    """Return the environment's proxies for an https address on another host, and none for any other address.

    A proxy can't read an https request, but it could read the token and the uploaded code in an http request.
    """
    url = urlsplit(address)
    if url.scheme != "https" or _is_loopback(url.hostname or ""):
        return {}
    return dict(requests.utils.get_environ_proxies(address))


def _is_loopback(host: str) -> bool:
    try:
        ip_address = ipaddress.ip_address(host)
    except ValueError:
        top_level_domain = host.rstrip(".").rpartition(".")[2]
        return top_level_domain == "localhost"
    return ip_address.is_loopback or ip_address.is_unspecified


def _normalize_address(address: str) -> str:
    address = address.strip()
    if "://" not in address:
        address = f"http://{address}"
    try:
        url = urlsplit(address)
        is_valid = url.scheme in ("http", "https") and bool(url.hostname) and "@" not in address
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            "--address must be the URL of Ray's dashboard, such as http://localhost:8265, with no password in it"
        )
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"  # Omits a fragment, such as #/overview.


def _read_token(address: str) -> str:
    """Read Ray's authentication token from the same variables and file as Ray's own tools."""
    token = os.environ.get("RAY_AUTH_TOKEN", "").strip()
    token_file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    if not token and token_file.is_file():
        token = read_text(token_file).strip()
    if not token:
        raise InputError(f"{address} needs a token; set RAY_AUTH_TOKEN to the cluster's token")
    if not (token.isascii() and token.isprintable()):
        raise InputError("Ray's token must be one line of ASCII characters; set RAY_AUTH_TOKEN to the cluster's token")
    return token
