"""A real redis-server on loopback."""

import subprocess
from pathlib import Path
from typing import Self

from tests.helpers.waiting import find_free_port, is_listening, wait_until

_STARTUP_TIMEOUT_SECONDS = 60


class RedisServer:
    """A context manager for a Redis server that syncs every write to disk.

    Args:
        directory: Where the server keeps its files. It is created if necessary.
        tls: Whether to serve TLS only, with a self-signed certificate that `url` trusts.
        **options: Overrides of the server's configuration, with underscores in place of hyphens.
    """

    def __init__(self, directory: Path, *, tls: bool = False, **options: object) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.port = find_free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        configuration = {
            "port": self.port,
            "bind": "127.0.0.1",
            "dir": directory,
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
        }
        if tls:
            certificate_path = directory / "cert.pem"
            key_path = directory / "key.pem"
            _create_certificate(certificate_path, key_path)
            configuration |= {
                "port": 0,
                "tls-port": self.port,
                "tls-cert-file": certificate_path,
                "tls-key-file": key_path,
                "tls-auth-clients": "no",
            }
            self.url = f"rediss://127.0.0.1:{self.port}/0?ssl_ca_certs={certificate_path}"
        configuration |= {name.replace("_", "-"): value for name, value in options.items()}
        self._command = ["redis-server"]
        for name, value in configuration.items():
            self._command += [f"--{name}", str(value)]

    def start(self) -> None:
        """Start or restart the server, and wait until it accepts connections."""
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port), _STARTUP_TIMEOUT_SECONDS, f"redis-server on port {self.port}")

    def kill(self) -> None:
        """Send SIGKILL to the server and wait for it to exit."""
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.kill()


def _create_certificate(certificate_path: Path, key_path: Path) -> None:
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key_path, "-out", certificate_path], check=True, capture_output=True)
