"""What a tenant is shown, on every route."""

import html
import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import urllib3
from sqlalchemy import select
from starlette.routing import Match, Router

from kube.conftest import Loop
from pgsched.api import wire
from pgsched.model.viewers import Viewer, of_namespace
from pgsched.model.vitals import Vitals
from pgsched.model.waits import NEVER_VALID, RESERVED, Cause, Code, Wait
from pgsched.sandbox import objects as k
from pgsched.store import schema, tables, views
from pgsched.store.connection import connect
from pgsched.store.reads import reading, rows
from pgsched.web import gate
from pgsched.web.app import main_app
from pgsched.web.calls import CALLS
from pgsched.web.server import listen, serve
from pgsched.web.site import Site
from pgsched.web.tally import Tally
from support import eventually
from support.accounts import account, admit
from tenants import canaries
from tenants.canaries import RIVAL

ADMINISTRATOR = ("", ["pods"], ["list"]), ("pgsched.io", ["commands"], ["create"])
P = "/ws/v1/partition/default"
SAYS = {
    "/": ["other tenants", "You see the namespaces mine and reused"],
    "/?resource=cpu&range=7d": ["shared"],
    "/queues": ["shared", "Budgets", "hours a day"],
    "/nodes": ["reserved"],
    "/nodes/a": ["mine/urgent", "Evicted a pod of another tenant for mine/urgent"],
    "/nodes/n": ["reserved for an app of another tenant", "1 pod of another tenant 2 cpu"],
    "/nodes/g": ["2 pods of other tenants 0.02 cpu", "1 pod of another tenant", "reused/again"],
    "/nodes/b": ["asked for the drain of b", "May still be running then: 1 pod of another"],
    "/nodes/gone": ["No pod of yours"],
    "/apps": ["sweep", "were reserved for an app of another namespace"],
    "/apps?view=ended": ["pod:low"],
    "/apps/mine/pod:urgent": ["pgsched evicted 1 pod of other tenants"],
    "/apps/mine/pod:low": ["to make room for a pod of another tenant (priority 100)"],
    "/pods/mine/urgent": ["pgsched evicted 1 pod of another tenant"],
    "/pods/mine/low": ["was evicted for a pod of another tenant"],
    "/why/mine/small": ["were reserved for an app of another namespace", "1 app of another tenant"],
    "/why/mine/big": ["Its cpu is now held by 1 pod of another tenant (2)"],
    "/why/mine/gpu": ["2 are held by 2 claims of other tenants", "ait until 1 pod of another tenant"],
    "/why/reused/again": ["has been on node g"],
    "/why/mine/anary-worker": ["no record"],
    "/why/reused/anary-former": ["no record"],
    "/why/anary-ns/anary-worker": ["may not list pods"],
    "/preemptions": ["mine/low", "mine/urgent", "a pod of another tenant"],
    "/preemptions?q=anary": ["No eviction matches"],
    "/leaders": ["Leading"],
    "/search?q=anary": ["Nothing has such a name"],
    "/search?q=a": ["small"],
    "/ws/v1/clusters": [],
    "/ws/v1/partitions": ['"totalContainers":5'],
    "/ws/v1/history/apps": [],
    "/ws/v1/history/containers": [],
    "/ws/v1/scheduler/node-utilizations": [],
    "/ws/v1/events/batch": [],
    "/ws/v1/fullstatedump": ["sweep"],
    "/debug/fullstatedump": ["sweep"],
    f"{P}/queues": ["root.shared"],
    f"{P}/queue/root?subtree": ["root.shared"],
    f"{P}/nodes": ["urgent"],
    f"{P}/node/n": ['"isReserved":true', '"vcore":2000'],
    f"{P}/applications/active": ["sweep"],
    f"{P}/applications/completed": ["pod:low"],
    f"{P}/application/sweep": ["another namespace"],
    f"{P}/queue/root.shared/application/sweep": ["ann"],
    f"{P}/queue/root.shared/applications": ["sweep"],
    f"{P}/queue/root.shared/applications/active": ["sweep"],
    f"{P}/usage/users": ["pod:urgent"],
    f"{P}/usage/groups": [],
    f"{P}/usage/user/nobody": ["pod:urgent"],
    f"{P}/usage/group/any": [],
    **dict.fromkeys(("/metrics", "/ws/v1/metrics", "/ws/v1/config", f"{P}/placementrules"), ("in all namespaces",)),
    **dict.fromkeys(("/healthz", "/readyz", "/ws/v1/scheduler/healthcheck", "/ws/v1/validate-conf"), ()),
    **dict.fromkeys(("/login", "/logout", "/static/style.css", "/static/icon.svg"), ()),
    **dict.fromkeys(("/static/live.js", "/static/chart.js"), ()),
}
"""What the tenant must find at each address."""
ANSWERS = (
    ("Apps", {"since": "1h"}, "an app of another namespace"),
    ("Apps", {"namespace": "anary-ns"}, "-A looks"),
    ("Apps", {"queue": "anary-queue"}, "there is no queue"),
    ("Complete", {"what": "namespaces"}, '["mine","reused"]'),
    ("Complete", {"what": "queues"}, "root.shared"),
    ("Complete", {"what": "names", "typed": "ca"}, "[]"),
    ("Complete", {"what": "names", "namespace": "reused"}, '["again","pod:again"]'),
    ("Drains", {}, '{"b":1},[]'),
    ("History", {}, "Evicted for a pod of another tenant"),
    ("History", {"node": "gone"}, "Deleted"),
    ("Nodes", {}, "other tenants"),
    *(("Outcome", {"id": number}, "no record of request") for number in (1, 2)),
    ("Queues", {}, "root.shared"),
    ("Usage", {"by": ["queue", "namespace", "user"]}, '["root.reused","reused","nobody"]'),
    ("Usage", {"by": ["month", "label:team"]}, "cpu"),
    ("Why", {"namespace": "mine", "name": "gpu"}, "2 claims of other tenants"),
    ("Why", {"namespace": "", "name": "anary-worker", "anywhere": True}, "may not list pods"),
    *((name, {}, "the right to list all pods") for name in ("Status", "Dump")),
)
"""Calls that read, each with what the tenant must find in the answer."""
COMMANDS = (
    ("Hold", {"namespace": "mine", "name": "anary-worker"}, "no record"),
    ("Hold", {"namespace": "mine", "name": "big"}, '"mine/pod:big":3'),
    ("Outcome", {"id": 3}, '"mine"'),
    ("Release", {"namespace": "mine", "name": "big"}, "pod:big"),
    ("Kill", {"namespace": "reused", "name": "again"}, "pod:again"),
    ("Top", {"namespace": "mine", "name": "big"}, "Only an administrator"),
    ("Move", {"namespace": "mine", "name": "big", "queue": "anary-queue"}, "Only an administrator"),
    ("DrainNodes", {"node": "n", "at": 2e9}, "Only an administrator"),
    ("CancelDrain", {"node": "b"}, "Only an administrator"),
)
GUESSES = (
    f"/why/{RIVAL}/canary-worker",
    f"/why/{RIVAL}/canary-foreign",
    f"/why/{RIVAL}/canary-job",
    "/why/mine/canary-worker",
    "/why/reused/canary-former",
    f"/apps/{RIVAL}/canary-app",
    f"/pods/{RIVAL}/canary-victim",
    f"/apps?namespace={RIVAL}",
    "/apps?q=canary-user",
    "/queues?q=canary-queue",
    "/search?q=canary-former",
    f"{P}/queue/root.canary-queue",
    f"{P}/application/canary-app",
    f"{P}/application/canary-app?namespace={RIVAL}",
    f"{P}/usage/user/canary-user",
)
"""A right guess must get the same answer as a wrong one."""


@pytest.fixture
def site(cluster, database_url, monkeypatch):
    """A server in this process, where its readers need not be rationed. It has a `url` and an `app`."""
    monkeypatch.setattr(gate, "_BURST_S", 1e6)
    loop, vitals = Loop(), Vitals("pages")
    parts = Site(vitals, loop.connect(cluster.kubeconfig), Tally(vitals), database_url, True, True)
    with listen("127.0.0.1:0") as listener:
        loop.start(serve(listener, parts))
        yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", app=main_app(parts))
        loop.close()


def unexercised(app, addresses):
    served = app._app.routes
    routes = [route for each in served for route in (getattr(each, "original_router", None) or Router([each])).routes]

    def route_of(address):
        scope = {"type": "http", "method": "GET", "path": address.partition("?")[0]}
        return next(route.path for route in routes if route.matches(scope)[0] is not Match.NONE)

    return {route.path for route in routes} - set(map(route_of, addresses))


def faults_in(what, status, text, phrases):
    found = re.findall(r".{0,60}canary.{0,20}", text) + [f"status {status}"] * (status == 500)
    found += [f"no {phrase!r} in {words(text)[-300:]}" for phrase in phrases if phrase not in words(text)]
    return [(what, each) for each in found]


def words(page):
    """As they are read, and without the time of day."""
    return " ".join(html.unescape(re.sub(r"<time.*?</time>|</?(td|th|div|p|ul|li)\b[^>]*>", " ", page)).split())


def pods_waiting(overview):
    """As its tile has it, and as its reasons add up."""
    [tile] = re.findall(r"ods waiting</span><strong[^>]*>(\d+)", overview)
    reasons = re.findall(r'"figure">(\d+)</td>', overview.partition("Waiting for</th>")[2].partition("</table>")[0])
    return int(tile), sum(map(int, reasons))


def test_no_route_names_another_tenant_and_the_administrator_sees_them_all(cluster, scheduler, sql, site):
    assert unexercised(site.app, [*SAYS, f"{wire.PATH}Why"]) == set()
    assert CALLS.keys() == {name for name, *_ in (*ANSWERS, *COMMANDS)}
    canaries.play(cluster, scheduler, sql)
    administrator, tenant = account(cluster, "canary-admin", *ADMINISTRATOR), account(cluster, "tenant")
    for namespace in ("mine", "reused"):
        admit(cluster, "tenant", namespace, "list", "delete")

    def get(token, address):
        headers = {"Authorization": f"Bearer {token}"}
        answer = urllib3.request("GET", site.url + address, headers=headers, retries=False, timeout=60)
        return answer.status, answer.data.decode()

    def call(token, name, arguments):
        headers, url = {"Authorization": f"Bearer {token}"}, site.url + wire.PATH + name
        answer = urllib3.request("POST", url, json={"arguments": arguments}, headers=headers, retries=False, timeout=60)
        return answer.status, answer.data.decode()

    assert call(administrator, "DrainNodes", {"node": "b", "at": 2e9, "reason": "canary-reason"})[0] == 200
    assert call(administrator, "Hold", {"namespace": "canary-lab", "name": "canary-odd", "reason": "canary"})[0] == 200
    eventually(lambda: sql("SELECT outcome FROM audit.commands"), equals=[("done",)] * 2)
    whole, faults = get(administrator, f"/pods/{RIVAL}/canary-holder")[1], []
    for address, phrases in SAYS.items():
        # The administrator goes first, so that a shared cache would hold their answer.
        whole += get(administrator, address)[1]
        faults += faults_in(address, *get(tenant, address), phrases)
    for name, arguments, phrase in ANSWERS:
        whole += call(administrator, name, arguments)[1] if name != "Dump" else ""  # It would have them all.
        faults += faults_in(name, *call(tenant, name, arguments), [phrase])
    assert faults == []
    assert [name for name in canaries.NAMES if f"canary-{name}" not in whole] == []
    assert f"were reserved for {RIVAL}/job:canary-job" in get(administrator, "/why/mine/small")[1]
    assert "Others of this name" in get(administrator, "/why/reused/again")[1]
    assert "Others of this name" not in get(tenant, "/why/reused/again")[1]
    for address in GUESSES:
        (status, right), (other, wrong) = get(tenant, address), get(tenant, address.replace("canary", "cannot"))
        assert (status, words(right)) == (other, words(wrong).replace("cannot", "canary")), address

    def written():
        text = json.dumps([cluster.list(kind, "mine") for kind in ("Pod", "Event")])
        assert "for a pod of another namespace" in text and "reserved for an app of another namespace" in text
        return text

    assert "canary" not in eventually(written)
    cluster.create(k.pod_group("canary-podless", 1, namespace="canary-lab", minResources={"cpu": "1000"}))
    eventually(lambda: "1 group without pods" in get(administrator, "/")[1])
    assert pods_waiting(get(administrator, "/")[1]) == (5, 5)
    assert pods_waiting(overview := get(tenant, "/")[1]) == (3, 3) and "without pods" not in overview.lower()
    for name, arguments, phrase in COMMANDS:
        assert faults_in(name, *call(tenant, name, arguments), [phrase]) == []


def test_a_table_is_filtered_or_closed_however_a_read_names_it(database_url):
    schema.migrate(database_url)
    tenant, closed = Viewer("ann", frozenset({"mine"}), {"mine": datetime.now(UTC)}), set()
    with connect(database_url) as connection, reading(connection, 30, tenant):
        for table in (*tables.metadata.tables.values(), *views.metadata.tables.values()):
            try:
                assert len(rows(connection, select(table))) == len(rows(connection, select(table.alias())))
            except LookupError:
                closed.add(table)
    assert {tables.outbox, tables.changes, tables.repair_history, views.configurations} <= closed
    assert not {tables.pods, tables.usage, views.preemptions} & closed


def reserved_for(*holders):
    return Wait(Code.NO_NODE, causes=tuple(Cause(RESERVED, holder, nodes) for holder, nodes in holders))


@pytest.mark.parametrize(
    ("wait", "seen"),
    [
        (
            reserved_for(("mine/a", 1), ("x/b", 2), ("y/c", 3)),
            reserved_for(("mine/a", 1), ("an app of another namespace", 5)),
        ),
        (
            Wait(Code.QUEUE_MAXIMUM, "root.mine", also=(reserved_for(("x/b", 2)),)),
            Wait(Code.QUEUE_MAXIMUM, "root.mine", also=(reserved_for(("an app of another namespace", 2)),)),
        ),
        (Wait(Code.USER_LIMIT, "root.q", "namespace x"), Wait(Code.USER_LIMIT, "root.q", "namespace annotations")),
        (Wait(Code.USER_LIMIT, "root.q", "namespace mine"), Wait(Code.USER_LIMIT, "root.q", "namespace mine")),
        (Wait(Code.PLUGIN_FAILED, "p", "KeyError('x/b')"), Wait(Code.PLUGIN_FAILED, "p", "KeyError")),
        (Wait(Code.CONFIG_MISSING, "", f"{NEVER_VALID}: queue x"), Wait(Code.CONFIG_MISSING, "", NEVER_VALID)),
    ],
)
def test_a_wait_keeps_its_figures_without_the_names_of_others(wait, seen):
    assert wait.seen_by(of_namespace("mine")) == seen
    assert wait.seen_by(Viewer("root")) == wait
