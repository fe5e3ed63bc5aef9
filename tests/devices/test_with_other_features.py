"""Devices beside admission, restored databases and placeholders."""

import pytest
from msgspec.structs import replace

from devices.builders import GPU_CLASS, allocated, device_class, wanting
from devices.cluster import GPUS, DeviceWorld, claiming, gpu_node, sharing
from engine.world import GPU, group, members, pod, queue
from pgsched.model.decisions import Allocation
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.device_requests import ClaimSpec
from pgsched.model.devices import IMPLICIT_PREFIX
from pgsched.model.effects import Bind
from pgsched.model.pods import Pod
from pgsched.model.waits import Code
from yunikorn import builders as yunikorn

SERVING = device_class(extended_resource=GPU)
IMPLICIT = IMPLICIT_PREFIX + GPU_CLASS


@pytest.mark.parametrize("name", [GPUS, IMPLICIT])
@pytest.mark.parametrize("served", [device_class(), SERVING])
def test_a_groups_minimum_may_use_any_name_of_a_class(name, served):
    asking = [group(each, 2, "q", min_resources={name: 2}) for each in "ab"]
    world = DeviceWorld(queue("q", maximum={GPUS: 3}), *asking).settle()
    world.put(served, *gpu_node("n0", 8))
    assert world.settle().app("a").row.admitted_at and world.app("b").row.wait.code is Code.QUEUE_MAXIMUM
    world.restart()
    world.put(*claiming(members("a", 2)))
    assert len(world.settle().devices()) == 2


def restored_with_an_unsent_binding():
    """The pod's claim has been freed since the dump."""
    world = DeviceWorld(*gpu_node("n0", 2), *claiming(pod("p")))
    world.cycle()
    world.deliver()
    world.cycle()
    assert Bind in map(type, world.outbox.values())
    world.change(DeviceClaim, "default/p-gpu", devices=None, reach=None, reserved_for=())
    return world


def test_a_restored_binding_is_not_sent_if_its_claim_has_been_freed():
    world = restored_with_an_unsent_binding()
    world.restart()
    assert world.wait_for(30).devices() == {"p": ["n0/gpu-0"]}


def test_a_restored_promise_gives_way_to_the_devices_that_the_pod_runs_with():
    world = restored_with_an_unsent_binding()
    world.change(DeviceClaim, "default/p-gpu", devices=allocated("n0", "gpu-1"), reserved_for=("p",))
    world.change(Pod, "p", node="n0", phase="Running")
    world.restart()
    world.put(*claiming(pod("next")))
    assert world.wait_for(30).devices() == {"p": ["n0/gpu-1"], "next": ["n0/gpu-0"]}
    assert world.get(Allocation, "p").promise.claims[0].uuids == ("GPU-n0-1",)


def test_a_restored_write_keeps_no_device_once_its_pod_runs_with_another_claim():
    world = DeviceWorld(SERVING, *gpu_node("n0", 2), pod("p", gpus=1))
    world.cycle()
    world.outbox.clear()
    later = DeviceClaim("default/later", "uid", ClaimSpec(), "p", extended=True)
    world.put(replace(later, devices=allocated("n0", "gpu-1"), reserved_for=("p",)), pod("next", gpus=1))
    world.change(Pod, "p", node="n0", phase="Running", extended_claim="later")
    world.restart()
    assert world.wait_for(30).devices() == {"p": ["n0/gpu-1"], "next": ["n0/gpu-0"]}


def test_a_waiting_pod_that_someone_binds_without_devices_counts_none():
    world = DeviceWorld(*gpu_node("n0", 1), *claiming(pod("stuck"), wanting(count=30))).settle()
    world.change(Pod, "stuck", node="n0")
    world.put(*claiming(pod("p")))
    assert world.settle().devices() == {"p": ["n0/gpu-0"]} and GPUS not in world.get(Allocation, "stuck").requests


class DeviceSite(yunikorn.Site, DeviceWorld):
    pass


@pytest.mark.parametrize(
    ("kept", "spec", "is_shared", "maximum", "expected"),
    [
        (GPU, wanting(), False, "nvidia.com/gpu: 2", 2),
        (IMPLICIT, wanting(), False, "nvidia.com/gpu: 2", 2),
        (GPU, wanting(count=None), False, "nvidia.com/gpu: 2", 0),
        (GPU, wanting(count=None), False, "nvidia.com/gpu: 7", 4),
        (GPU, wanting(), True, "nvidia.com/gpu: 2", 1),
        (GPU, wanting(count=4), True, "nvidia.com/gpu: 2, vcore: 2", 0),
    ],
)
def test_pods_that_take_over_placeholders_get_the_devices_that_the_queue_allows(
    kept, spec, is_shared, maximum, expected
):
    workers = {"name": "workers", "minMember": 2, "minResource": {"cpu": "1", "memory": "1Gi", kept: "1"}}
    asking = yunikorn.pods("a", 2, queue="root.q", gang=[workers])
    asking = sharing("one", asking, spec) if is_shared else claiming(asking, spec)
    hosts = [*gpu_node("n0", 4), *gpu_node("n1", 4)]
    site = DeviceSite(SERVING, *hosts, *asking, queues=f"{{name: q, resources: {{max: {{{maximum}}}}}}}").wait_for(30)
    assert sum(len(claim.devices or ()) for claim in site.claims() if not claim.extended) == expected
    site.reload("{name: q, resources: {max: {nvidia.com/gpu: 1}}}").wait_for(30)
    assert sum(len(claim.devices or ()) for claim in site.claims() if not claim.extended) == expected
