"""Where a command sends its token, as seen by servers that only take notes."""

import contextlib
import http.server
import ssl
import sys
import threading
from datetime import datetime, timedelta

import pytest
import yaml

from pgsched.api import wire
from pgsched.api.call import Permission
from pgsched.explain import times, words, zones
from pgsched.sandbox.certificates import self_signed
from pgsched.web.calls import CALLS
from support.commands import kubectl_pgsched, pgsched

TOKEN = "s3cret-token"


@contextlib.contextmanager
def recorder(status=422, identity=None, **headers):
    """Yields its URL, and the path, Authorization and body of each request."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            seen.append((self.path, self.headers["authorization"], body.decode()))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b'{"status_code": 0, "message": "noted"}')

        do_GET = do_POST = do_CONNECT = answer

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*identity)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' * bool(identity)}://127.0.0.1:{server.server_port}", seen
        server.shutdown()


@pytest.fixture
def kubeconfig(tmp_path):
    """A function of the API server's URL. Each context is named after its way to sign in, and so is its namespace."""
    (tmp_path / "token").write_text(f"{TOKEN}-of-file\n")
    certificate, key = map(str, self_signed(tmp_path, "client"))
    plugin = ["-c", f"""print('{{"status": {{"token": "{TOKEN}-of-plugin"}}}}')"""]
    users = {
        "token": {"token": f"{TOKEN}-of-token"},
        "file": {"tokenFile": "token"},
        "plugin": {
            "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": plugin}
        },
        "certificate": {"client-certificate": certificate, "client-key": key},
        "password": {"username": "ann", "password": TOKEN},
    }

    def write(url):
        config = {
            "clusters": [{"name": "c", "cluster": {"server": url}}],
            "users": [{"name": name, "user": user} for name, user in users.items()],
            "contexts": [
                {"name": name, "context": {"cluster": "c", "user": name, "namespace": name}} for name in users
            ],
            "current-context": "token",
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        return tmp_path / "config"

    return write


def test_each_context_shows_its_token_and_names_its_namespace(kubeconfig, tmp_path):
    with recorder(401) as (url, seen):
        file = kubeconfig(url)
        for name in ("token", "file", "plugin"):
            done = kubectl_pgsched("--context", name, f"--kubeconfig={file}", "why", "x", "--server", url)
            path, authorization, body = seen.pop()
            assert (done.err, path, authorization) == ("error: noted\n", f"{wire.PATH}Why", f"Bearer {TOKEN}-of-{name}")
            assert f'"namespace":"{name}"' in body
        for name in ("certificate", "password"):
            assert "has none to show" in pgsched("status", "--context", name, "--server", url, KUBECONFIG=file).err
            assert seen.pop()[1] is None
        pgsched("status", "--context=certificate", "--server", url, "--token-file", tmp_path / "token", KUBECONFIG=file)
        assert seen.pop()[1] == f"Bearer {TOKEN}-of-file"
        (tmp_path / "from-windows").write_text(f"{TOKEN}\r\n", "utf-8-sig")
        pgsched("status", "--server", url, "--token-file", tmp_path / "from-windows", KUBECONFIG=file)
        assert seen.pop()[1] == f"Bearer {TOKEN}"
        assert "has no context other" in kubectl_pgsched("status", "--context=other", KUBECONFIG=file).err
        assert seen == []


def test_a_token_goes_to_no_server_but_the_one_that_was_named_and_proved(kubeconfig, tmp_path):
    identity, other = self_signed(tmp_path, "web"), self_signed(tmp_path, "other")
    with (
        recorder() as (bystander, overheard),
        recorder(307, identity, location=bystander) as (url, seen),
        recorder(404) as (api_server, asked),
    ):
        env = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"), bystander)
        env |= {"NO_PROXY": "", "no_proxy": "", "KUBECONFIG": kubeconfig(api_server)}
        cases = [
            ("cannot trust", ["--server", url]),
            ("cannot trust", ["--server", url, "--server-ca", other[0]]),
            ("must be a file of PEM", ["--server", url, "--server-ca", tmp_path / "token"]),
            # This address leads to the bystander, but is not written as loopback.
            ("only for loopback", ["--server", bystander.replace("127.0.0.1", "127.1")]),
            ("without a user", ["--server", url.replace("//", f"//ann:{TOKEN}@")]),
            ("cannot read --token-file", ["--server", url, "--token-file", TOKEN]),
            ("one token and nothing else", ["--server", url, "--token-file", tmp_path / "config"]),
            ("only one of", ["--server", url, "--service", "a/b"]),
            ("is not a Service", ["--service", "a/b/../c"]),
            ("names no pgsched", []),
            ("redirect", ["--server", url, "--server-ca", identity[0]]),
        ]
        for remedy, options in cases:
            done = pgsched("status", *options, **env)
            assert (done.status, remedy in done.err, TOKEN in done.err) == (1, True, False), done.err
        assert (len(seen), overheard) == (1, [])
        assert [path for path, *_ in asked] == ["/api/v1/namespaces/kube-public/configmaps/pgsched"]
        # A proxy learns only where to connect.
        assert "cannot reach" in pgsched("status", "--server", url.replace("127.0.0.1", "127.1"), **env).err
        assert overheard == [(url.replace("https://127.0.0.1", "127.1"), None, "")]


def test_the_command_line_overrules_the_environments_database(kubeconfig):
    with recorder(404) as (url, _):
        env = {"PGSCHED_DATABASE_URL": "malformed", "KUBECONFIG": kubeconfig(url)}
        assert "URL is malformed" in pgsched("status", PGSCHED_SERVER=url, **env).err
        assert "noted" in pgsched("status", "--server", url, **env).err
        assert "names no pgsched" in pgsched("status", "--context", "file", **env).err


@pytest.mark.parametrize(
    ("key", "shown"),
    [
        ("Europe/Berlin", "2026-07-01 00:00:00 CEST"),
        *((key, "2026-07-01 00:00:00 CET") for key in ("", "Europe", "../x")),
    ],
)
def test_times_are_the_callers_and_an_unknown_zone_is_its_offset(key, shown):
    with zones.using(zones.Zone(key, 3600, "CET")):
        day = times.parse("2026-07-01", datetime.now().astimezone())
        assert (words.moment(day), day.utcoffset()) == (shown, timedelta(hours=2 if "CEST" in shown else 1))


def test_a_call_that_tenants_may_give_names_its_namespace():
    controls = [kind for kind in CALLS.values() if kind.needs is Permission.CONTROL]
    assert controls and all("namespace" in kind.__struct_fields__ for kind in controls)
