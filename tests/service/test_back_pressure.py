import pytest
from msgspec.structs import replace

from pgsched.model.api import Batch
from pgsched.model.pods import Pod
from pgsched.model.records import Changes
from pgsched.service import back_pressure
from pgsched.service.back_pressure import BackPressure
from store.rows import node, pod

CASES = {
    "no news": (Changes(), 1),
    "another pod of the backlog": (Changes([pod("p")]), 1),
    "a pod has been bound": (Changes([replace(pod("p", node="n"), namespace="other")]), 1),
    "another namespace's pod waits": (Changes([replace(pod("p"), namespace="other")]), 0),
    "a pod has gone": (Changes(drops=[(Pod, "p")]), 0.06),
    "a node has come": (Changes([node("n")]), 0.06),
}


@pytest.mark.parametrize("name", CASES)
def test_a_backlog_delays_only_the_cycles_that_serve_it_alone(name, monkeypatch):
    monkeypatch.setattr(back_pressure.time, "monotonic", lambda: 0)
    (changes, pause_s), pressure = CASES[name], BackPressure(lambda: {"ns": 5000})
    pressure.notice(Batch(None, changes, "1"))
    assert pressure.pause_s() == pytest.approx(pause_s)
    pressure.cycle_began()
    assert pressure.pause_s() == 1
