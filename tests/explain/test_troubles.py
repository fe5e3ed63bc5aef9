"""What the pages say when the configuration is broken, names are long, or the API server is away."""

import json

from playwright.sync_api import expect

from pgsched.sandbox import objects as k
from support import eventually

CONFIG_MAP, KEY = "volcano-scheduler-configmap", "volcano-scheduler.conf"
VALID = "actions: enqueue, allocate, preempt\ntiers: [{plugins: [{name: priority}, {name: predicates}]}]"
BROKEN = "actions: alocate"
SPACE = "research-foundation-models-pretraining-experiments"
NODE = "ip-10-120-33-217.eu-central-1.compute.internal.gpu-pool-a100"
LONG = "llama-finetune-sweep-learning-rate-warmup-cosine-2026-01-31-worker"
CUT_OFF = """[...document.querySelectorAll("html, .scroll, td, th")].some((e) => e.scrollWidth > e.clientWidth + 1)"""


def test_a_broken_configuration_long_names_and_an_outage(cluster, scheduler, control_plane, pgsched, page):
    low, high = f"{LONG}-0", f"{LONG}-1"
    cluster.create(k.namespace(SPACE), k.priority_class("high", 1000), k.config_map(CONFIG_MAP, {KEY: BROKEN}))
    cluster.create(k.node(NODE, 4), k.pod_group("low", 1, namespace=SPACE))
    cluster.create(k.pod(low, 4, namespace=SPACE, group="low", priorityClassName="high"))
    url = scheduler().wait_ready().url

    def shows(path, where, text):
        eventually(lambda: page.goto(url + path) and text in page.locator(where).inner_text(), text)

    shows("/leaders", "#pulse", "Holding pods")
    expect(page.locator("#content > .banner")).to_contain_text("pods are held, because the configuration has never")
    expect(page.locator("#configuration")).to_contain_text("No text is in force")
    expect(page.get_by_role("row", name="In force")).to_contain_text("alocate")
    assert "pods are held, because" in pgsched("status").stdout

    cluster.patch("ConfigMap", CONFIG_MAP, {"data": {KEY: VALID}}, k.HOME_NAMESPACE)
    eventually(lambda: cluster.phase(low, SPACE), equals="Running")
    cluster.patch("ConfigMap", CONFIG_MAP, {"data": {KEY: BROKEN}}, k.HOME_NAMESPACE)
    origin = f"{k.HOME_NAMESPACE}/{CONFIG_MAP}"
    shows("/leaders", "#configuration", f"The last valid text of ConfigMap {origin} is in force")
    expect(page.locator("#pulse")).to_contain_text("Scheduling")
    page.get_by_text(KEY, exact=True).click()
    page.evaluate("tick()")
    expect(page.get_by_text("enqueue, allocate, preempt")).to_be_visible()
    status = json.loads(pgsched("status", "-o", "json").stdout)
    assert (status["held"], status["config_sources"]) == ({}, {"volcano": origin})

    cluster.create(k.pod_group("high", 1, namespace=SPACE, priorityClassName="high"))
    cluster.create(k.pod(high, 4, namespace=SPACE, group="high", priorityClassName="high"))
    shows("/preemptions?until=today", "main", "priority 0 (its PodGroup's; the pod's own is 1000)")
    shows(f"/pods/{SPACE}/{low}", "main", "It had priority 0 (its PodGroup's; the pod's own is 1000)")
    for path in ("/preemptions", "/apps", "/nodes", f"/nodes/{NODE}", f"/apps/{SPACE}/high"):
        assert page.goto(url + path).ok
        for width in (1280, 844, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert not page.evaluate(CUT_OFF), (width, path)

    control_plane.crash_apiserver()
    shows("/queues", "main", "cannot reach the API server")
    shows("/queues", "#pulse", "No leader")
    expect(page.locator("#content > .banner")).to_contain_text("Nothing has been recorded since")
    expect(page.locator("#content > .banner")).to_contain_text("cannot reach the API server")
    assert "cannot reach the API server" in pgsched("status").stdout
