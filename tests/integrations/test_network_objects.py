"""HyperNodes, Kueue's Topologies, requests for a domain, and ranks."""

import json

import pytest

from pgsched.integrations.kubernetes.hints import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.volcano.groups import decode_group
from pgsched.integrations.volcano.network import HIGHEST_TIER, MODE, decode_hyper_node
from pgsched.model.patterns import Patterns
from pgsched.model.workload import NARROWEST, Topology
from pgsched.sandbox import objects as k

SOFT = Topology("tier 0", False)
SECOND = Topology(NARROWEST, False, "tier 2")


def raw(spec, **metadata):
    return json.dumps({"metadata": {"name": "x", "uid": "u", **metadata}, "spec": spec}).encode()


def member(**marks):
    return decode_pod({"pgsched"}, raw(k.pod("p")["spec"], **marks))[1].member


def assert_asks(record, expected):
    """A text is part of the complaint."""
    if isinstance(expected, str):
        assert expected in record.invalid
    else:
        assert (record.topology, record.invalid) == (expected, "")


@pytest.mark.parametrize(
    ("asked", "annotations", "expected"),
    [
        ({"highestTierAllowed": 2}, {}, SECOND),
        ({"mode": "hard", "highestTierName": "2"}, {}, Topology(NARROWEST, False, "tier named 2")),
        ({"mode": "soft", "highestTierAllowed": 2}, {}, SOFT),
        ({"mode": "hard"}, {}, "spec.networkTopology: the mode hard needs a highest tier"),
        ({"highestTierAllowed": 2, "highestTierName": "spine"}, {}, "either its number or its name"),
        ({"mode": "soft"}, {REQUIRED_TOPOLOGY: "rack"}, Topology("rack", True)),
        ({"highestTierAllowed": 2}, {PREFERRED_TOPOLOGY: "rack"}, SECOND),
        ({"highestTierAllowed": 2}, {REQUIRED_TOPOLOGY: "rack"}, "both require a domain"),
    ],
)
def test_a_groups_network_topology(asked, annotations, expected):
    assert_asks(decode_group(raw({"networkTopology": asked}, annotations=annotations))[1], expected)


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({HIGHEST_TIER: "2"}, SECOND),
        ({MODE: "Soft", HIGHEST_TIER: "two"}, SOFT),
        ({MODE: "hard", HIGHEST_TIER: "two"}, f"{HIGHEST_TIER}: 'two' is not a whole number"),
        ({MODE: "firm", HIGHEST_TIER: "2"}, "neither hard nor soft"),
        ({"kueue.x-k8s.io/podset-unconstrained-topology": "true"}, None),
    ],
)
def test_a_pods_annotations(annotations, expected):
    assert_asks(member(annotations=annotations), expected)


@pytest.mark.parametrize(
    ("labels", "annotations", "expected"),
    [
        ({"batch.kubernetes.io/job-completion-index": "0"}, {}, 0),
        ({"apps.kubernetes.io/pod-index": "12"}, {}, 12),
        ({}, {"volcano.sh/task-index": "3"}, 3),
        ({"kueue.x-k8s.io/pod-group-pod-index": "4", "apps.kubernetes.io/pod-index": "1"}, {}, 4),
        ({"mine": "5", "apps.kubernetes.io/pod-index": "1"}, {"kueue.x-k8s.io/pod-group-pod-index-label": "mine"}, 5),
        ({"apps.kubernetes.io/pod-index": "9" * 30}, {"volcano.sh/task-index": "²"}, None),
    ],
)
def test_ranks(labels, annotations, expected):
    assert member(labels=labels, annotations=annotations).rank == expected


@pytest.mark.parametrize(
    ("kind", "selector", "complaint"),
    [
        ("Node", {"regexMatch": {"pattern": "gpu-(1"}}, "the pattern 'gpu-(1': missing )"),
        ("Node", {"regexMatch": {"pattern": "(a|bc){400}"}}, "steps, and the limit is 1,000"),
        ("Node", {"regexMatch": {"pattern": "a" * 1001}}, "the length of a pattern is 1,001"),
        ("Node", {"labelMatch": {"matchExpressions": [{"key": "a", "operator": "Near"}]}}, "labelMatch is malformed"),
        ("HyperNode", {"regexMatch": {"pattern": "leaf"}}, "needs an exactMatch"),
    ],
)
def test_a_malformed_hyper_node_keeps_its_tier_and_says_why(kind, selector, complaint):
    _, found = decode_hyper_node(raw({"tier": 2, "members": [{"type": kind, "selector": selector}]}))
    assert found.tier == 2 and complaint in found.invalid


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    name = "a" * 250 + "-"
    assert Patterns(["(a+)+$", "[[:alpha:]]-"]).search([name]) == {name: [1]}
