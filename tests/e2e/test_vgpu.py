"""Shared cards against a real API server. The test takes the steps of volcano-vgpu-device-plugin's `Allocate`."""

from pgsched.sandbox import objects as k
from support import consistently, eventually
from support.vgpu import asks, card, card_node, card_pod

TO_TAKE, TURN = "volcano.sh/devices-to-allocate", "volcano.sh/vgpu-time"


def untaken(cluster):
    notes = {pod["metadata"]["name"]: pod["metadata"].get("annotations", {}) for pod in cluster.list("Pod")}
    return {name: each for name, each in notes.items() if each.get("volcano.sh/vgpu-node") == "n0" and each[TO_TAKE]}


def allocate(cluster):
    """Returns the cards of the one pod that the plugin could guess."""
    ((name, notes),) = eventually(lambda: untaken(cluster)).items()
    assert notes["volcano.sh/bind-phase"] == "allocating" and notes["volcano.sh/vgpu-ids-new"] == notes[TO_TAKE]
    assert int(notes[TURN]) == int(notes["volcano.sh/bind-time"])
    for done in ({TO_TAKE: ""}, {"volcano.sh/bind-phase": "success", TURN: str(2**64 - 1)}):
        cluster.patch("Pod", name, {"metadata": {"annotations": done}})
    return notes[TO_TAKE]


def test_a_gang_is_handed_to_the_device_plugin_pod_by_pod(cluster, scheduler, pgsched, webhook, sql):
    earlier = {"volcano.sh/vgpu-ids-new": "GPU-b,NVIDIA,6000,0:"}
    cluster.create(
        card_node("n0", card("GPU-a"), card("GPU-b")),
        card_pod("earlier", asks(1, 6000), schedulerName="other", nodeName="n0", annotations=earlier),
        k.pod_group("g", 3),
        *(card_pod(f"g-{i}", asks(1, cores=20, percent=25), group="g") for i in range(3)),
    )
    # The first leader's binding never lands, and the next has to make it again from the allocation.
    webhook.intercept("default", "pods/binding", code=503)
    leader = scheduler()
    eventually(lambda: webhook.calls)
    leader.kill()
    assert len(sql("DELETE FROM sched.outbox WHERE key LIKE 'Bind/%' RETURNING key")) == 1
    webhook.release()
    scheduler()
    eventually(lambda: untaken(cluster))
    consistently(lambda: len(cluster.placements("g-")) == 1)
    assert [allocate(cluster) for _ in range(3)] == ["GPU-b,NVIDIA,4000,20:"] * 2 + ["GPU-a,NVIDIA,4000,20:"]

    cluster.create(card_pod("large", asks(1, 13000)))
    short = "too few vGPU cards with 13000 MiB free (the next best has 12000 MiB)"
    eventually(lambda: short in cluster.condition("large").get("message", ""))
    assert short in " ".join(pgsched("why", "large").stdout.split())
    cluster.delete("Pod", "g-2")
    assert allocate(cluster) == "GPU-a,NVIDIA,13000,0:"
