"""Kubernetes' smaller kinds, quantities and selectors."""

import json

import pytest

from pgsched.integrations.kubernetes import policies, quantity, selectors
from pgsched.integrations.kubernetes.nodes import decode_node
from pgsched.model.constraints import NOTHING, matches
from pgsched.model.objects import DisruptionBudget, PriorityClass, Quota
from pgsched.model.resources import INT64_MAX
from pgsched.model.taints import Taint
from pgsched.sandbox import objects as k


def read(decode, **fields):
    return decode(json.dumps({"metadata": {"name": "x", "namespace": "ns", "generation": 2}} | fields).encode())[1]


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", ".5", 500),
        ("cpu", "5.", 5000),
        ("cpu", "1n", 1),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "1.5Ki", 1536),
        ("memory", "100m", 1),
        ("memory", "-1", 0),
        ("memory", "1e999999999", INT64_MAX),
    ],
)
def test_quantities(resource, text, amount):
    assert quantity.amount(resource, text) == amount


@pytest.mark.parametrize("text", ["1K", "NaN", "1_0", "", "1 Gi", "\u0661"])
def test_what_is_not_a_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        quantity.nanos(text)


@pytest.mark.parametrize(
    ("text", "selected"),
    [("", True), ("pool=batch", True), ("pool in (a, batch),!spot", True), ("pool!=batch", False), ("gpus>8", False)],
)
def test_selectors_as_kubectl_takes_them(text, selected):
    assert matches(selectors.parse(text), {"pool": "batch", "gpus": "8"}) == selected


@pytest.mark.parametrize("text", ["pool=a b", "pool in a", "a,", "gpus>many"])
def test_what_is_not_a_selector(text):
    with pytest.raises(ValueError, match="not a label selector"):
        selectors.parse(text)


def test_a_node():
    manifest = k.node(
        "n", 4, "1Ki", unschedulable=True, taints=[{"key": "k", "effect": "NoSchedule", "timeAdded": None}]
    )
    manifest["status"] |= {
        "conditions": [{"type": "Ready", "status": "Unknown"}],
        "images": [{"names": ["a:1", "a@sha256:0"], "sizeBytes": 9}, {"names": None}],
    }
    key, node = decode_node(selectors.parse("pool=batch"), json.dumps(manifest).encode())
    assert (key, node.allocatable) == ("n", {"cpu": 4000, "memory": 1024, "pods": 110})
    assert (node.taints, node.images) == ((Taint("k", "NoSchedule"),), {"a:1": 9, "a@sha256:0": 9})
    assert (node.cordoned, node.ready, node.selected) == (True, False, False)


def test_a_priority_class():
    found = read(policies.decode_priority_class, value=5, globalDefault=True, preemptionPolicy="Never")
    assert found == PriorityClass("x", 5, is_default=True, may_preempt=False)


def test_a_quota_is_read_in_the_names_of_requests():
    hard = {"cpu": "9", "requests.cpu": "4", f"requests.{k.GPU}": "0", "limits.cpu": "1", "requests.storage": "1"}
    status = {"hard": hard, "used": {"cpu": "1", "requests.cpu": "1"}}
    assert read(policies.decode_quota, status=status) == Quota("ns/x", {"cpu": 4000, k.GPU: 0}, {"cpu": 1000})
    assert read(policies.decode_quota, status=status, spec={"scopes": ["BestEffort"]}) is None


def test_a_budget_allows_nothing_while_its_status_lags():
    status = {"disruptionsAllowed": 2, "disruptedPods": {"p": None}}
    current = read(policies.decode_budget, spec={"selector": {}}, status=status | {"observedGeneration": 2})
    assert current == DisruptionBudget("ns/x", "ns", (), 2, ("p",))
    lagging = read(policies.decode_budget, status=status | {"observedGeneration": 1})
    assert (lagging.selector, lagging.allowed) == (NOTHING, 0)
