"""The dashboard, in Chromium."""

import contextlib

import psycopg
from playwright.sync_api import expect

from explain.scene import HOSTILE
from pgsched.sandbox import objects as k
from support import eventually


@contextlib.contextmanager
def closed_to_readers(postgres, database_url):
    name = database_url.rpartition("/")[2]
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pgsched reader'"
        )
        try:
            yield
        finally:
            connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_from_the_overview_to_why_a_pod_waits(live, page):
    page.goto(live.scheduler.url)
    expect(page.get_by_role("link", name="Pods waiting")).to_contain_text("7")
    expect(page.get_by_role("row", name="research")).to_contain_text("4 / 4 max · 2 guaranteed")
    expect(page.locator(".map a")).to_have_count(3)
    expect(page.locator(".chart")).to_have_count(2)
    assert page.locator(".chart polygon").first.bounding_box()["height"] > 0
    page.get_by_role("link", name="7d").click()
    expect(page.get_by_role("link", name="7d")).to_have_attribute("aria-current", "true")

    page.get_by_role("link", name="Apps", exact=True).click()
    page.get_by_role("searchbox").fill("ANN")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="research/etl").click()
    expect(page.locator(".timeline")).to_contain_text("2 pods")
    page.get_by_role("link", name="etl-2").click()
    expect(page.locator(".why")).to_contain_text("Raise the maximum of root.research in queues.yaml to 5 cpu")


def test_from_a_preemption_to_its_victim_and_node(live, page):
    page.goto(f"{live.scheduler.url}/preemptions")
    page.get_by_role("link", name="default/low").click()
    expect(page.locator(".lead")).to_contain_text("was evicted for default/urgent")
    page.go_back()
    page.get_by_role("link", name="big").click()
    expect(page.get_by_role("row", name="default/foreign")).to_contain_text("another scheduler's")
    page.get_by_role("link", name="ops/twice").click()
    page.get_by_role("link", name="A pod, created at").click()
    expect(page.locator(".lead")).to_contain_text("succeeded")
    page.get_by_role("link", name="Leaders").click()
    expect(page.get_by_role("row", name="Leading")).to_contain_text("there was no leader before")


def test_what_tenants_wrote_stays_text_and_pages_fit_a_phone(live, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{live.scheduler.url}/apps?q=img")
    page.get_by_role("link", name="onerror").click()
    assert HOSTILE.replace("\x1b", r"\x1b") in page.locator("h1").text_content()
    for path in ("", "/", "/queues", "/nodes", "/apps?view=ended", "/pods/ops/odd", '/apps?q="><img src=x>'):
        if path:
            assert page.goto(live.scheduler.url + path).ok
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path


def test_empty_and_error_states(live, page, postgres):
    url = live.scheduler.url
    for path, status, text in (
        ("/apps?q=nothing-like-it", 200, "No live app matches"),
        ("/preemptions?until=1d", 200, "No pod has been evicted in that time"),
        ("/?resource=example.com/none", 200, "Nothing ran in this time"),
        ("/why/research/reprot", 404, "Did you mean research/report"),
        ("/nodes/bog", 404, "Did you mean big"),
        ("/elsewhere", 404, "There is nothing at this address"),
        ("/preemptions?until=soon", 400, "write how long ago"),
        ("/apps?page=99999999", 400, "from 1 to 2,000"),
    ):
        assert page.goto(url + path).status == status
        expect(page.locator("main")).to_contain_text(text)

    page.goto(f"{url}/queues")
    with closed_to_readers(postgres, live.database_url):
        page.evaluate("tick()")  # Rather than sit through the interval.
        expect(page.locator("#stale")).to_contain_text("The database does not answer")
        expect(page.get_by_role("row", name="research")).to_be_visible()
        assert page.reload().status == 503
    expect(page.get_by_role("row", name="research")).to_be_visible()


def test_one_box_finds_pods_apps_owners_queues_and_nodes(live, page):
    live.cluster.create(k.job(k.pod("nightly", namespace="ops"), suspend=True))
    eventually(lambda: b"job:nightly" in live.scheduler.http_get("/search?q=nightly").data, "the Job is found")
    page.goto(f"{live.scheduler.url}/leaders")
    for typed, kind, link, heading in (
        ("OPS/withdr", "Pods", "ops/withdrawn", "Pod ops/withdrawn"),
        ("rend", "Owners", "ops/job:render", "render"),
        ("night", "Owners", "ops/job:nightly", "nightly"),
        ("%s", "Apps", "onerror", "onerror"),
        ("search", "Queues", "root.research", "Queues"),
        ("taint", "Nodes", "tainted", "Node tainted"),
    ):
        page.get_by_label("Find", exact=True).fill(typed)
        page.keyboard.press("Enter")
        page.get_by_role("region", name=kind).get_by_role("link", name=link).click()
        expect(page.locator("h1")).to_contain_text(heading)
    page.goto(f"{live.scheduler.url}/search?q=_")
    expect(page.locator("main")).to_contain_text("Nothing has such a name")


def test_preemptions_are_searched_and_a_bad_filter_keeps_the_form(live, page):
    for typed, rows in (("default/low", 1), ("URGENT big", 1), ("root.default", 1), ("research", 0)):
        page.goto(f"{live.scheduler.url}/preemptions?q={typed}&until=today")
        expect(page.locator("tbody tr")).to_have_count(rows)
    page.get_by_role("searchbox").fill("low")
    page.get_by_label("Until").fill("soon")
    page.keyboard.press("Enter")
    expect(page.locator(".refused")).to_contain_text("'soon' is not a time")
    expect(page.get_by_label("Until")).to_have_value("soon")
    expect(page.get_by_role("searchbox")).to_have_value("low")

    page.evaluate("tick()")
    expect(page.locator("#stale")).to_be_hidden()
    page.locator("tbody td").first.select_text()
    page.evaluate("tick()")
    expect(page.locator("#stale")).to_contain_text("paused while text is selected. What you see is from")
    assert "ago" in page.evaluate("getSelection().toString()")
    page.evaluate("getSelection().empty(), tick()")
    expect(page.locator("#stale")).to_be_hidden()


def test_a_page_updates_itself_without_disturbing_typing_and_long_lists_are_paged(live, page):
    page.goto(f"{live.scheduler.url}/apps?q=many")
    page.get_by_role("searchbox").fill("half-typed")
    live.cluster.create(*k.pods("many", 60, 100, namespace="ops"))
    eventually(lambda: len(live.sql("SELECT app FROM audit.apps WHERE app LIKE '%many%'")), equals=60)
    expect(page.get_by_role("link", name="Next")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(50)
    expect(page.get_by_role("searchbox")).to_have_value("half-typed")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("tbody tr")).to_have_count(10)
