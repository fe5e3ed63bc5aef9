import pytest

from pgsched.kube import pace as pace_module
from pgsched.kube.pace import Pace
from pgsched.model.effects import Urgency


@pytest.mark.parametrize(("bindings", "events"), [(1, 10), (30, 10), (500, 1)])
def test_events_slow_down_after_a_backlog_but_not_after_a_burst(bindings, events, monkeypatch):
    monkeypatch.setattr(pace_module, "_RUSH_S", 3600)
    monkeypatch.setattr(pace_module, "_BACKGROUND_GAP_IN_A_RUSH_S", 30)
    pace = Pace()
    for in_flight in range(bindings):
        pace.admits(Urgency.BINDING, in_flight)
    assert sum(pace.admits(Urgency.EVENT, in_flight) for in_flight in range(10)) == events
