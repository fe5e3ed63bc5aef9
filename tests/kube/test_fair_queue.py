"""How the places in flight are shared."""

from collections import Counter

import pytest

from pgsched.kube.fair_queue import FairQueue, LaneKey
from pgsched.model.effects import Bind


def warm_queue():
    queue = FairQueue(96, lambda: None)
    for _ in range(2000):
        queue.pace.answered()
    return queue


def start(queue, *namespaces, each=300):
    for namespace in namespaces:
        for number in range(each):
            queue.add(LaneKey(namespace, Bind), f"{namespace}/{number}")
    return [lane for lane, _ in iter(queue.take, None)]


@pytest.mark.parametrize(("namespaces", "share"), [(1, 96), (2, 64), (5, 32), (191, 1)])
def test_namespaces_get_equal_shares_and_leave_room_for_another(namespaces, share):
    queue = warm_queue()
    started = Counter(start(queue, *map(str, range(namespaces)), each=100))
    assert list(started.values()) == [share] * namespaces
    assert start(queue, "newcomer", each=1)


def test_calls_that_never_end_leave_half_a_window_to_the_next_namespace():
    queue = warm_queue()
    assert len(start(queue, "stuck")) == 96
    flying, sent = start(queue, "quick"), 0
    assert len(flying) == 48
    while flying:
        queue.finish(flying.pop())
        flying += start(queue)
        sent += 1
    assert sent == 300
    assert [lane.key.namespace for lane in queue] == ["stuck"], "an idle lane is forgotten"


def test_a_narrowed_window_still_lets_each_namespace_send_one():
    queue = warm_queue()
    start(queue, "stuck")
    queue.pace.narrow()
    assert len(start(queue, "other")) == 1


def test_the_calls_in_flight_are_bounded_however_many_namespaces_there_are():
    assert len(start(warm_queue(), *map(str, range(1000)), each=2)) == 192
