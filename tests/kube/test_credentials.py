"""Keys that a kubeconfig embeds or a plugin prints, on a file system that cannot be written."""

import base64
import json
import ssl
import sys
import tempfile

import pytest

from pgsched.kube.credentials import Credentials
from pgsched.kube.errors import KubeError
from pgsched.sandbox.certificates import self_signed

SERVER = "https://127.0.0.1:6443"
VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def no_writable_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))


def embedded(path):
    return base64.b64encode(path.read_bytes()).decode()


def plugin(code):
    return {"exec": {"apiVersion": VERSION, "command": sys.executable, "args": ["-c", code]}}


def printing(**status):
    return plugin(f"print({json.dumps({'apiVersion': VERSION, 'kind': 'ExecCredential', 'status': status})!r})")


def name_shown(credentials, server_files, client_certificate):
    """The name that a server which wants a client certificate sees in a handshake."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_certificate)
    context.load_cert_chain(*server_files)
    context.verify_mode = ssl.CERT_REQUIRED
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = credentials.tls.wrap_bio(down, up, server_hostname=credentials.server_name)
    server = context.wrap_bio(up, down, server_side=True)
    for side in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    server.do_handshake()
    return server.getpeercert()["subject"][0][0][1]


@pytest.mark.parametrize("source", ["embedded", "files", "plugin"])
def test_a_client_certificate_needs_no_writable_directory(kubeconfig, tmp_path, source):
    server_files, (certificate, key) = self_signed(tmp_path, "server"), self_signed(tmp_path, "scheduler")
    user = {
        "embedded": {"client-certificate-data": embedded(certificate), "client-key-data": embedded(key)},
        "files": {"client-certificate": certificate.name, "client-key": key.name},
        "plugin": printing(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text()),
    }[source]
    credentials = Credentials(kubeconfig(SERVER, user, **{"certificate-authority-data": embedded(server_files[0])}))
    assert name_shown(credentials, server_files, certificate) == "scheduler"
    assert not (tmp_path / "absent").exists()


def test_a_service_account_needs_no_writable_directory(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("mounted")
    library = "kubernetes.config.incluster_config"
    monkeypatch.setattr(f"{library}.SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(f"{library}.SERVICE_CERT_FILENAME", str(self_signed(tmp_path, "server")[0]))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    assert Credentials(None).authorization == "bearer mounted"


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (plugin("raise SystemExit('s3cret')"), "exited with status 1"),
        (plugin("print('s3cret')"), "printed neither a token"),
        (printing(clientCertificateData="s3cret"), "printed neither a token"),
        (plugin("import time; time.sleep(60)"), "did not finish"),
    ],
)
def test_a_plugin_that_fails_is_an_error_and_not_an_anonymous_user(kubeconfig, monkeypatch, user, cause):
    if cause == "did not finish":
        monkeypatch.setattr("pgsched.kube.exec_plugin._TIMEOUT_S", 0.1)
    with pytest.raises(KubeError, match=cause) as raised:
        Credentials(kubeconfig(SERVER, user))
    assert "s3cret" not in str(raised.value)
