"""Credentials, their rotation, and what is said when they are wrong."""

import asyncio
import json
import shutil
import sys
import threading

import pytest
from kubernetes.client import VersionApi

from pgsched.kube import access
from pgsched.kube.client import Client, KubeError
from pgsched.kube.credentials import Credentials
from pgsched.model.api import Request
from pgsched.sandbox.certificates import self_signed
from pgsched.sandbox.process import free_port
from support import eventually
from support.accounts import account

SECRET = "s3cret-token"
WHO_AM_I = Request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", b"{}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "there is no kubeconfig at"),
        ("", "file is empty"),
        (f"users:\n- user: {{token: {SECRET}\n- b", "line 3 is not valid YAML"),
        ("just some text", "does not have the clusters, users and contexts"),
        (f"users: [{{name: u, user: {{token: {SECRET}}}}}]", "current-context"),
        (f"current-context: x\ncontexts: [{{name: x, token: {SECRET}}}]", "Expected key context"),
    ],
)
def test_a_wrong_kubeconfig_gives_one_line_without_its_secrets(tmp_path, text, cause):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(KubeError) as raised:
        Client(path)
    message = str(raised.value)
    assert cause in message and str(path) in message
    assert SECRET not in message and "\n" not in message


def test_the_environments_proxy_is_used_unless_the_server_is_exempt(kubeconfig, monkeypatch):
    path = kubeconfig("https://127.0.0.1:6443", {"token": SECRET})
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", "example.test")
    assert Credentials(path).proxy.url == "http://127.0.0.1:3128"
    monkeypatch.setenv("no_proxy", "example.test,127.0.0.0/8")
    assert Credentials(path).proxy is None


@pytest.mark.parametrize(
    ("server", "proxy", "cause"),
    [
        (f"https://me:{SECRET}/x@127.0.0.1:6443", "", "its cluster's `server` is not a URL"),
        ("127.0.0.1:6443", "", "its cluster's `server` is not a URL"),
        ("https://a..test:6443", "", "its cluster's `server` is not a URL"),
        ("https://127.0.0.1:6443", f"http://me:{SECRET}/x@127.0.0.1:3128", "the proxy"),
        ("https://127.0.0.1:6443", "socks5://127.0.0.1:1080", "the proxy"),
    ],
)
def test_an_address_that_cannot_be_used_is_refused_and_not_echoed(kubeconfig, monkeypatch, server, proxy, cause):
    monkeypatch.setenv("https_proxy", proxy)
    monkeypatch.setenv("no_proxy", "example.test")
    with pytest.raises(KubeError, match=cause) as raised:
        Client(kubeconfig(server, {"token": "t"}))
    assert SECRET not in str(raised.value)


def test_a_wrong_server_or_token_is_named(loop, connect_as, control_plane, tmp_path):
    def complaint(client):
        with pytest.raises(KubeError) as raised:
            loop.wait(client.check())
        return str(raised.value), raised.value.transient

    admin = {"token": control_plane.token}
    loop.wait(connect_as(admin).check())
    message, transient = complaint(connect_as({"token": SECRET}))
    assert "does not accept the credentials" in message and not transient
    message, transient = complaint(connect_as(admin, authority=self_signed(tmp_path, "stranger")[0]))
    assert "cannot trust" in message and not transient
    message, transient = complaint(connect_as(admin, server=f"https://127.0.0.1:{free_port()}"))
    assert "cannot reach the API server" in message and transient


def test_a_rotated_token_is_taken_up(loop, connect_as, cluster, tmp_path):
    def user(client):
        response = loop.wait(client.request(WHO_AM_I))
        return response.ok and json.loads(response.body)["status"]["userInfo"]["username"].rpartition(":")[2]

    token_file = tmp_path / "token"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": [
            "-c",
            "import json, sys; print(json.dumps({'apiVersion': 'client.authentication.k8s.io/v1', "
            "'kind': 'ExecCredential', 'status': {'token': open(sys.argv[1]).read().strip()}}))",
            str(token_file),
        ],
    }
    fresh = account(cluster, "fresh")
    for source in ({"tokenFile": str(token_file)}, {"exec": plugin}):
        token_file.write_text("expired\n")
        client = connect_as(source)
        token_file.write_text(f"{fresh}\n")
        assert eventually(lambda client=client: user(client)) == "fresh"
        loop.wait(client.check())


def test_a_call_through_the_library_takes_up_a_rotated_token_itself(loop, connect_as, control_plane, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text("expired")
    client = connect_as({"tokenFile": str(token_file)})
    token_file.write_text(control_plane.token)
    assert loop.wait(access.authenticate(client, control_plane.token)).username


def test_the_kubeconfig_says_how_the_server_is_verified(loop, kubeconfig, control_plane):
    def check(**cluster):
        loop.wait(loop.connect(kubeconfig(control_plane.url, {"token": control_plane.token}, **cluster)).check())

    check(**{"insecure-skip-tls-verify": True})
    with pytest.raises(KubeError, match=r"cannot trust.*other\.test"):
        check(**{"certificate-authority": str(control_plane.certificate), "tls-server-name": "other.test"})


def test_an_exec_plugin_that_fails_once_is_run_again(loop, connect_as, cluster, tmp_path):
    token_file, failure = tmp_path / "token", tmp_path / "fail"
    script = f"""if rm {failure}; then exit 1; fi; printf '{{"status": {{"token": "%s"}}}}' "$(cat {token_file})" """
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
    token_file.write_text("expired")
    failure.touch()
    client = connect_as({"exec": plugin})
    failure.touch()
    token_file.write_text(account(cluster, "fresh"))
    eventually(lambda: loop.wait(client.request(WHO_AM_I)).ok)
    assert not failure.exists()


def test_a_replaced_certificate_authority_is_taken_up(loop, connect_as, control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr("pgsched.kube.client._REFRESH_INTERVAL_S", 0.1)
    authority, _ = self_signed(tmp_path, "retired")
    client = connect_as({"token": control_plane.token}, authority=authority)
    assert loop.wait(client.request(WHO_AM_I)).status == 0
    shutil.copy(control_plane.certificate, authority)
    eventually(lambda: loop.wait(client.request(WHO_AM_I)).ok)


def test_being_taken_for_the_anonymous_user_counts_as_stale_credentials(loop, connect_as, control_plane, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(control_plane.token)
    client = connect_as({"tokenFile": str(token_file)})
    # The sandbox lets in no anonymous user, so this stands in for lost credentials until they are read again.
    client._pool._headers += "Impersonate-User: system:anonymous\r\n"
    assert loop.wait(client.request(Request("GET", "/api/v1/nodes"))).ok


def test_the_api_server_says_who_holds_a_token_and_what_they_may_do(loop, client, cluster):
    token = account(cluster, "viewer", ("", ["pods"], ["list"]))
    identity = loop.wait(access.authenticate(client, token))
    assert identity.username == "system:serviceaccount:default:viewer"
    assert loop.wait(access.allowed(client, identity, "list", "pods"))
    assert not loop.wait(access.allowed(client, identity, "list", "secrets", "default"))
    assert loop.wait(access.authenticate(client, "nonsense")) is None
    assert loop.wait(access.authenticate(client, "")) is None


def test_a_call_that_is_cancelled_just_as_its_answer_comes_stays_cancelled(loop, client):
    """Otherwise a deposed leader would wait for good for its Lease's renewal to stop."""

    async def cancel_late():
        before = set(threading.enumerate())
        call = asyncio.create_task(client.call(lambda api: VersionApi(api).get_code, timeout_s=10))
        await asyncio.sleep(0)
        for thread in set(threading.enumerate()) - before:
            thread.join()
        call.cancel()
        await asyncio.wait([call])
        return call.cancelled()

    assert loop.wait(cancel_late())
