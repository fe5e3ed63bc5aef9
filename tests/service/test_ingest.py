from pgsched.model.api import Batch, Watched
from pgsched.model.cluster import Model
from pgsched.model.history import NodeChange
from pgsched.model.nodes import Node
from pgsched.model.objects import Quota
from pgsched.model.records import Changes
from pgsched.service.ingest import Facts, node_history, unwatched
from store.rows import node

NODES = Watched("nodes", "", Node, None)
QUOTAS = Watched("quotas", "", Quota, None, owns=lambda key: key.startswith("ours/"))


def model_of(*records):
    model = Model()
    model.apply(Changes.of(records))
    return model


def test_a_relist_drops_what_it_missed_but_not_what_came_after_it():
    facts = Facts()
    facts.add(Batch(NODES, Changes([node("came-and-went")], [(Node, "never-stored")]), "1"))
    facts.add(Batch(NODES, Changes([node("same"), node("grown", 9)]), "2", listed={"same", "grown"}))
    facts.add(Batch(NODES, Changes([node("back")]), "3"))
    facts.add(Batch(QUOTAS, Changes(), "4", listed=set(), caught_up=True))
    model = model_of(*map(node, ["same", "grown", "missed", "back"]), Quota("ours/q"), Quota("theirs/q"))
    assert facts.changes(model) == Changes([node("grown", 9)], [(Node, "missed"), (Quota, "ours/q")])
    assert (facts.versions, facts.caught_up) == ({"nodes": "3", "quotas": "4"}, {"quotas"})
    assert unwatched(model, [NODES, QUOTAS]) == Changes(drops=[(Quota, "theirs/q")])


def test_a_new_image_is_no_change_of_a_node():
    images = {"pause": 1}
    changes = Changes([node("a", images=images), node("b", cordoned=True, images=images)], [(Node, "c")])
    assert node_history(model_of(*map(node, "abc")), changes) == [
        NodeChange("b", node("b", cordoned=True)),
        NodeChange("c", None),
    ]
