"""A loopback HTTP server that imitates Ray's Jobs API, with responses that a test can override."""

import json
import ssl
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Self, override

SUBMIT_REQUEST = "POST /api/jobs/"
_SHUTDOWN_POLL_SECONDS = 0.01

type Response = tuple[int, Any]
"""An HTTP status code and a JSON body."""


class FakeDashboard(HTTPServer):
    """A context manager that serves requests on a thread.

    By default, every request succeeds, and every Ray job is pending until any job is asked to stop.

    Args:
        tls_context: Serve https with this context, instead of http.

    Attributes:
        address: The server's URL.
        override_response: Called with each request, as "METHOD PATH". It returns None for the default response.
        requests: The requests so far, each as "METHOD PATH".
        authorizations: The Authorization header of each request, or None.
        submissions: The body of each SUBMIT_REQUEST.
    """

    def __init__(self, tls_context: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
            self.address = f"https://127.0.0.1:{self.server_port}"
        self.override_response: Callable[[str], Response | None] = lambda request: None
        self.requests: list[str] = []
        self.authorizations: list[str | None] = []
        self.submissions: list[dict[str, Any]] = []

    @property
    def has_stop_request(self) -> bool:
        """Whether any job has been asked to stop."""
        return any(request.endswith("/stop") for request in self.requests)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    server: FakeDashboard

    def handle_request(self) -> None:
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {self.path}"
        self.server.requests.append(request)
        self.server.authorizations.append(self.headers.get("Authorization"))
        if request == SUBMIT_REQUEST:
            self.server.submissions.append(json.loads(request_body))
        default_body = {"status": "STOPPED" if self.server.has_stop_request else "PENDING"}
        status_code, response_body = self.server.override_response(request) or (HTTPStatus.OK, default_body)
        self.send_response(status_code)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(response_body).encode())

    do_GET = do_PUT = do_POST = do_CONNECT = handle_request  # noqa: N815 (the base class calls these names)

    @override
    def log_message(self, *arguments: Any) -> None:
        pass
