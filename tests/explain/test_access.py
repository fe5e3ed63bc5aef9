"""Tokens, checked by a real API server."""

import pytest
import urllib3
from playwright.sync_api import expect

from pgsched.cli.run import Auth
from pgsched.sandbox import objects as k
from pgsched.sandbox.certificates import self_signed
from pgsched.sandbox.process import free_port
from support import eventually
from support.accounts import account
from support.proxy import reverse_proxy

PRIVATE = ("/", "/apps", "/pods/default/secret", "/ws/v1/fullstatedump", "/debug/fullstatedump", "/ws/v1/config", "/x")
PUBLIC = ("/healthz", "/readyz", "/ws/v1/scheduler/healthcheck", "/static/style.css")


@pytest.mark.parametrize(
    ("auth", "on_loopback", "needed"),
    [("auto", True, False), ("auto", False, True), ("token", True, True), ("none", False, False)],
)
def test_only_loopback_is_open_by_default(auth, on_loopback, needed):
    assert Auth(auth).needs_token(on_loopback) is needed


def test_a_token_that_may_list_all_pods_opens_the_pages_of_a_standby(cluster, scheduler, page, tmp_path):
    cluster.create(k.pod("secret"))
    reader, stranger = account(cluster, "reader", ("", ["pods"], ["list"])), account(cluster, "stranger")
    scheduler().wait_ready()
    certificate, key = self_signed(tmp_path, "web")
    standby = scheduler("--auth=token", f"--tls-cert={certificate}", f"--tls-key={key}")
    url, http = standby.url.replace("http", "https"), urllib3.PoolManager(ca_certs=certificate, retries=False)
    standby.wait_until(lambda: "standing by" in standby.log, "it stands by", 60)

    def get(path, token=""):
        return http.request("GET", url + path, headers={"Authorization": f"Bearer {token}"} if token else {})

    eventually(lambda: b"secret" in get("/apps", reader).data, "a reader sees the pod")
    for path in (*PRIVATE, "/metrics"):
        answers = [get(path, token) for token in ("", "made-up", stranger)]
        assert [answer.status for answer in answers] == [401, 401, 403], path
        assert not any(b"pod:secret" in answer.data for answer in answers)
    for path in PUBLIC:
        assert (answer := get(path)).status == 200 and b"secret" not in answer.data, path
    for elsewhere in ("//evil.example", "/\\evil.example", "https://evil.example"):
        answer = http.request(
            "POST", f"{url}/login", fields={"token": reader, "next": elsewhere}, encode_multipart=False
        )
        assert (answer.status, answer.headers["location"]) == (303, "/")
    for headers in ({"Host": "pgsched.example"}, {"X-Forwarded-Proto": "https"}):  # Any replica may get the next.
        answer = http.request("POST", f"{url}/login", body=f"token={reader}", headers=headers)
        assert reader in answer.headers["set-cookie"]

    page.goto(f"{url}/pods/default/secret")
    for token, then in ((stranger, "may not list pods"), (f" {reader} ", "Pod default/secret has been waiting")):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("main")).to_contain_text(then)
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"] and cookie["secure"]
    # Every port of localhost gets this cookie, so it must be worth nothing to Kubernetes.
    assert reader not in cookie["value"] and get("/apps", cookie["value"]).status == 200
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_text("No nodes yet")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert get("/apps", cookie["value"]).status == 401
    assert reader not in standby.log


def test_two_replicas_keep_a_reader_signed_in_on_localhost_and_behind_a_proxy(cluster, scheduler, page, tmp_path):
    token = account(cluster, "reader", ("", ["pods"], ["list"]))
    replicas = [each.wait_ready() for each in (scheduler("--auth=token"), scheduler("--auth=token"))]

    def sign_in(url):
        assert page.goto(f"{url}/queues?q=root").status == 401
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading", name="Queues")).to_be_visible()
        assert page.url == f"{url}/queues?q=root"

    def sign_out():
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    for each in replicas:
        sign_in(each.url)
    assert [page.goto(each.url).status for each in replicas] == [200, 200]
    tickets = page.context.cookies()
    sign_out()
    assert [page.goto(each.url).status for each in replicas] == [200, 401]
    page.context.add_cookies(tickets)  # One that the replica has forgotten, as after a restart.
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("has restarted, or this is another")

    with reverse_proxy(replicas, tmp_path) as url:
        sign_in(url)
        [cookie] = [each for each in page.context.cookies() if each not in tickets]
        assert cookie["httpOnly"] and cookie["secure"]
        assert {page.evaluate("async () => (await fetch('/nodes')).status") for _ in range(4)} == {200}
        served = {line for line in (tmp_path / "access.log").read_text().splitlines() if line.endswith("/nodes")}
        assert served == {f"{each.url.removeprefix('http://')} 200 /nodes" for each in replicas}
        sign_out()
        assert [page.goto(url).status for _ in replicas] == [401, 401]


def test_with_tls_validate_conf_is_still_served_in_the_clear_and_the_pages_are_not(scheduler, tmp_path):
    (certificate, key), probes = self_signed(tmp_path, "web"), f"127.0.0.1:{free_port()}"
    replica = scheduler("--auth=token", f"--tls-cert={certificate}", f"--tls-key={key}", f"--probe-listen={probes}")
    url, http = replica.url.replace("http", "https"), urllib3.PoolManager(ca_certs=certificate, retries=False)
    replica.wait_until(lambda: "starting" in replica.log, "it listens", 60)
    for listener in (url, f"http://{probes}"):  # YuniKorn's admission controller cannot use TLS.
        validate = f"{listener}/ws/v1/validate-conf"
        assert [http.request("POST", validate, body=text).json()["allowed"] for text in ("", "x: 1")] == [True, False]
        assert http.request("POST", validate, headers={"Content-Length": str(2**30)}).status == 413
    assert http.request("GET", f"http://{probes}/metrics").status == 200
    assert {http.request("GET", f"http://{probes}{path}").status for path in (*PRIVATE, "/login")} == {404}


@pytest.mark.parametrize("is_public", [False, True])
def test_queues_are_named_in_metrics_only_for_a_token_unless_made_public(cluster, scheduler, is_public):
    cluster.create(k.pod("waits"))
    reader, probes = account(cluster, "reader", ("", ["pods"], ["list"])), f"127.0.0.1:{free_port()}"
    replica = scheduler("--auth=token", f"--probe-listen={probes}", *["--public-queue-metrics"] * is_public)
    replica.wait_ready()

    def scrape(url, **headers):
        return urllib3.request("GET", url, headers=headers, timeout=30).data

    eventually(lambda: b'queue="root.default"' in scrape(f"{replica.url}/metrics", Authorization=f"Bearer {reader}"))
    for path in ("/metrics", "/ws/v1/metrics"):
        text = scrape(f"http://{probes}{path}")
        assert b'pgsched_apps{status="Waiting"} 1' in text
        assert (b"root.default" in text) is is_public


def test_a_bad_certificate_is_refused_at_the_start(pgsched, tmp_path):
    assert "must be a PEM certificate" in pgsched("run", "--tls-cert", tmp_path / "none", check=False).stderr
