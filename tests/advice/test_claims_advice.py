"""Advice for pods with claims."""

from advice.following import advice
from devices.builders import ATTRIBUTES, wanting
from devices.cluster import GPUS, DeviceWorld, claiming, gpu_node
from engine.world import gang, pod

H100 = f"{ATTRIBUTES}.productName == 'H100'"


def test_new_nodes_have_the_devices_of_one_that_could_serve_the_claim():
    world = DeviceWorld(*gpu_node("a0", 4, "A100"), *gpu_node("a1", 4, "A100"), *gpu_node("h", 4))
    world.put(*claiming(pod("holder"), wanting(H100)), *claiming(pod("large", cpu=32), wanting(f"!({H100})")))
    world.settle().put(*claiming(gang("g", 2), wanting(H100, count=2)))
    assert advice(world.settle()) == [
        f"Add 1 node like h (64 cpu and 4 {GPUS}), with its labels and devices.",
        "Or wait until default/holder has ended.",
        "Or lower the gang's minimum to 1, if it can work with so few.",
        "Or ask for at most 1 device in the request gpu of its claim gpu.",
    ]
    world.put(*gpu_node("new", 4))
    assert len(world.settle().placements("g")) == 2


def test_only_its_holder_stands_between_a_claim_and_one_particular_device():
    particular = wanting(f"{ATTRIBUTES}.uuid == 'GPU-h-0'")
    world = DeviceWorld(*gpu_node("h", 4), *claiming(pod("holder"), particular)).settle()
    world.put(*claiming(pod("large", cpu=32)))
    world.settle().put(*claiming(pod("p", app="g"), particular))
    assert advice(world.settle()) == ["Wait until default/holder has ended."]
