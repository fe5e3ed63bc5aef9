import json

import pytest

from pgsched.integrations.kueue.pod_sets import NESTED_SLICES, SET_GROUP, SLICE_SIZE, SLICE_TOPOLOGY, annotated
from pgsched.integrations.volcano.groups import decode_group
from pgsched.model.constraints import Requirement
from pgsched.model.pods import Member
from pgsched.model.workload import NARROWEST, Slices, SubgroupPolicy, Topology


def group_with(*policies):
    return decode_group(json.dumps({"metadata": {"name": "g"}, "spec": {"subGroupPolicy": policies}}).encode())[1]


def test_a_policy_is_read_with_its_defaults():
    partitions = {
        "name": "worker",
        "labelSelector": {"matchLabels": {"volcano.sh/task-spec": "worker"}},
        "matchLabelKeys": ["volcano.sh/partition-id"],
        "subGroupSize": 4,
        "minSubGroups": 2,
        "networkTopology": {"highestTierAllowed": 1},
    }
    selector, tier = (Requirement("volcano.sh/task-spec", "In", ("worker",)),), Topology(NARROWEST, False, "tier 1")
    assert group_with(partitions, {"name": "rest"}).subgroup_policies == (
        SubgroupPolicy("worker", selector, ("volcano.sh/partition-id",), 4, 2, tier),
        SubgroupPolicy("rest", (), (), 1, 0, None),
    )


@pytest.mark.parametrize(
    ("policies", "complaint"),
    [
        ([{"name": "a"}, {"name": "a"}], "spec.subGroupPolicy[1]: it needs a name of its own"),
        ([{"name": "a", "labelSelector": {"matchExpressions": [{"key": "k", "operator": "In"}]}}], "is malformed"),
        ([{"name": "a", "networkTopology": {"mode": "hard"}}], "spec.subGroupPolicy[0].networkTopology: the mode hard"),
        ([{"name": "a", "matchLabelKeys": list("abcdefghi")}], "is 9, and the limit is 8"),
    ],
)
def test_a_malformed_policy_holds_its_group(policies, complaint):
    assert complaint in group_with(*policies).invalid


@pytest.mark.parametrize(
    ("annotations", "fields"),
    [
        ({SLICE_TOPOLOGY: "rack", SLICE_SIZE: "4"}, {"slices": Slices(4, Topology("rack", True))}),
        ({SET_GROUP: "a"}, {"set_group": "a"}),
        ({SLICE_SIZE: "4"}, {}),
        ({SLICE_TOPOLOGY: "rack", SLICE_SIZE: "0"}, {"invalid": f"{SLICE_SIZE}: '0' is not a whole number above 0"}),
        ({SLICE_TOPOLOGY: "a b", SLICE_SIZE: "4"}, {"invalid": f"{SLICE_TOPOLOGY}: 'a b' is not the key of a label"}),
        ({NESTED_SLICES: "[]"}, {"unsupported": NESTED_SLICES}),
    ],
)
def test_kueues_annotations(annotations, fields):
    assert annotated(annotations, Member("plain")) == Member("plain", **fields)
