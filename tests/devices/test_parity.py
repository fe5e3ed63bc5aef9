"""Equal whole GPUs fare the same whether claims ask for them or a device plugin offers them."""

import random

import pytest
from msgspec.structs import replace

from devices.builders import allocated, device, device_class, device_slice, wanting
from devices.cluster import DeviceWorld, claiming
from engine import test_estimates, test_reservations
from engine.world import GPU, World, gang, nodes, queue
from pgsched.model.device_claims import DeviceClaim
from pgsched.model.nodes import Node
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.reservations import Reservation


class Traced(World):
    def __init__(self, *records, **options):
        self.trace = []
        super().__init__(*records, **options)

    def settle(self):
        super().settle()
        rooms = {key: (row.room, row.start_by) for key, row in self.model.all(Reservation).items()}
        state = self.placements(), self.evicted(), rooms
        if not self.trace or self.trace[-1][1] != state:
            self.trace.append((self.now, state))
        return self


class Claimed(Traced, DeviceWorld):
    """It turns the nodes' GPUs into slices, and the pods' into claims."""

    def __init__(self, *records, **options):
        super().__init__(device_class(extended_resource=GPU), *records, **options)

    def put(self, *records):
        for each in records:
            if isinstance(each, Node) and (count := each.allocatable.get(GPU)):
                gpus = (device(f"gpu-{i}", {"type": "gpu"}) for i in range(count))
                super().put(replace(each, allocatable=without_gpus(each.allocatable)), device_slice(each.key, gpus))
            elif isinstance(each, Pod) and (count := each.requests.get(GPU)):
                claim, user = claiming(replace(each, requests=without_gpus(each.requests)), wanting(count=count))
                if user.node:
                    taken = {one.device for its in self.claims() for one in its.devices or () if one.pool == user.node}
                    free = [name for i in range(64) if (name := f"gpu-{i}") not in taken]
                    claim = replace(claim, devices=allocated(user.node, *free[:count]), reserved_for=(user.key,))
                super().put(claim, user)
            else:
                super().put(each)


def without_gpus(amounts):
    return {name: amount for name, amount in amounts.items() if name != GPU}


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (test_reservations, "test_room_that_the_holder_does_not_need_stays_open"),
        (test_reservations, "test_the_nodes_that_drain_soonest_are_chosen_and_better_ones_replace_them"),
        (test_reservations, "test_a_higher_priority_takes_the_room_only_if_there_is_no_other"),
        (test_reservations, "test_room_that_was_reserved_within_the_fair_share_is_not_reopened_when_use_swings"),
        (test_reservations, "test_members_that_repel_each_other_get_a_node_each"),
        (test_estimates, "test_declared_run_times_bound_the_start_of_each_in_line"),
    ],
)
def test_scenarios_of_reservations_and_estimates(module, name, monkeypatch):
    worlds = []
    for kind in (Traced, Claimed):
        monkeypatch.setattr(module, "World", lambda *r, kind=kind, **o: worlds.append(kind(*r, **o)) or worlds[-1])
        getattr(module, name)()
    assert worlds[0].trace == worlds[1].trace


def churn(kind, seed):
    """Two queues with guarantees, gangs that lose members, priorities and declared run times."""
    luck = random.Random(seed)
    queues = [queue(name, guaranteed={GPU: 4}, weight=weight) for name, weight in (("a", 1), ("b", 2))]
    world = kind(*nodes("n", 3, cpu=64, gpus=4), *queues, PriorityClass("high", 10))
    for step in range(24):
        high = luck.random() < 0.25
        fields = {
            "created_at": world.now,
            "priority_class": "high" * high,
            "priority": 10 * high,
            "queue": luck.choice("ab"),
        }
        member = {"run_time_s": luck.choice((None, 300, 900))}
        world.put(*gang(f"g{step}", luck.choice((1, 1, 2, 3)), gpus=luck.choice((1, 1, 2, 4)), member=member, **fields))
        running = sorted(world.wait_for(40).placements())
        if running and luck.random() < 0.7:
            luck.choice((world.finish, world.remove))(luck.choice(running))
    return world.wait_for(40)


@pytest.mark.parametrize("seed", range(2))
def test_shares_reclaim_replacements_and_packing(seed):
    plain, claimed = churn(Traced, seed), churn(Claimed, seed)
    assert plain.evicted() and any(rooms for _, (_, _, rooms) in plain.trace) and claimed.model.all(DeviceClaim)
    assert plain.trace == claimed.trace
