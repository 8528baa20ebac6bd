"""The HTTP client sends its token only to the given address."""

import ssl
import subprocess

import pytest

from archwright import InputError
from archwright.cluster.launch.jobs_api import DashboardUnavailableError, JobsApi, select_proxies
from tests.helpers.fake_dashboard import SUBMIT_REQUEST, FakeDashboard
from tests.helpers.waiting import find_free_port

TOKEN = "token-of-the-cluster"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


@pytest.fixture(autouse=True)
def client_environment(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    for variable in (*PROXY_VARIABLES, "no_proxy", "requests_ca_bundle", "curl_ca_bundle", "ray_auth_token_path"):
        monkeypatch.delenv(variable, raising=False)
        monkeypatch.delenv(variable.upper(), raising=False)


@pytest.fixture
def dashboard():
    with FakeDashboard() as dashboard:
        yield dashboard


def test_jobs_api_sends_the_token_despite_a_netrc_file(dashboard, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password mine")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    JobsApi(dashboard.address)
    assert dashboard.authorizations == [None, f"Bearer {TOKEN}"]


def test_jobs_api_requires_a_token(dashboard, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match="needs a token; set RAY_AUTH_TOKEN"):
        JobsApi(dashboard.address)


def test_jobs_api_rejects_a_malformed_token_without_quoting_it(dashboard, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "first\ns3cret")
    with pytest.raises(InputError, match=r"^Ray's token must be one line") as raised:
        JobsApi(dashboard.address)
    assert "s3cret" not in str(raised.value)


def test_jobs_api_reports_an_address_with_no_dashboard():
    with pytest.raises(DashboardUnavailableError, match="no Ray dashboard responds at"):
        JobsApi(f"127.0.0.1:{find_free_port()}")


def test_jobs_api_bypasses_proxies_for_loopback(dashboard, monkeypatch):
    with FakeDashboard() as proxy:
        for variable in PROXY_VARIABLES:
            monkeypatch.setenv(variable, proxy.address)
        JobsApi(f"{dashboard.address}/#/overview")
    assert dashboard.requests == ["GET /api/authentication_mode", "GET /api/version"]
    assert proxy.requests == []


@pytest.mark.parametrize(
    ("address", "is_proxied"),
    [
        ("https://ray.invalid", True),
        ("https://exempt.invalid", False),
        ("http://ray.invalid:8265", False),
        ("https://localhost:8265", False),
        ("https://ray.LOCALHOST:8265", False),
        ("https://127.0.0.2:8265", False),
        ("https://[::1]:8265", False),
        ("https://0.0.0.0:8265", False),
    ],
)
def test_select_proxies_tunnels_only_https_to_other_hosts(monkeypatch, address, is_proxied):
    for variable in PROXY_VARIABLES:
        monkeypatch.setenv(variable, "http://127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", "exempt.invalid")
    assert bool(select_proxies(address)) == is_proxied


@pytest.mark.parametrize("status_code", [301, 302, 303, 307, 308])
def test_jobs_api_does_not_follow_a_redirect(dashboard, status_code):
    api = JobsApi(dashboard.address)
    dashboard.requests.clear()
    dashboard.override_response = lambda request: (status_code, {})
    with pytest.raises(InputError, match=f"{status_code}, a redirect to '/elsewhere'"):
        api.submit_job("id", "true", runtime_env={}, metadata={})
    assert dashboard.requests == [SUBMIT_REQUEST]


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_jobs_api_takes_a_ca_bundle_from_the_environment(tmp_path, monkeypatch, variable):
    certificate_file = tmp_path / "certificate.pem"
    key_file = tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key_file, "-out", certificate_file], check=True, capture_output=True)
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(certificate_file, key_file)
    with FakeDashboard(tls_context) as dashboard:
        with pytest.raises(InputError, match="set REQUESTS_CA_BUNDLE"):
            JobsApi(dashboard.address)
        monkeypatch.setenv(variable, str(certificate_file))
        JobsApi(dashboard.address)
    assert dashboard.authorizations[-1] == f"Bearer {TOKEN}"
