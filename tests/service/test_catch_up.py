"""A leader waits for a failing list for as long as the rest of the cluster fails with it, and then briefly."""

import pytest

from pgsched.integrations.installation import Installation
from pgsched.integrations.registry import watched
from pgsched.service.catch_up import CatchUp

WATCHED = watched(Installation())
ALL = {each.name for each in WATCHED}


def behind(catch_up, now, caught_up=(), troubled=()):
    catch_up.update(caught_up, troubled, now)
    return {each.name for each in catch_up.behind}


@pytest.mark.parametrize(("name", "is_given_up"), [("jobsets", True), ("nodes", False)])
def test_only_a_list_that_scheduling_can_do_without_is_given_up(name, is_given_up):
    catch_up = CatchUp(WATCHED)
    assert behind(catch_up, 0, ALL - {name}, {name}) == behind(catch_up, 4, troubled={name}) == {name}
    assert behind(catch_up, 6, troubled={name}) == (set() if is_given_up else {name})


def test_an_outage_gives_up_no_list():
    catch_up = CatchUp(WATCHED)
    assert behind(catch_up, 0, troubled=ALL) == behind(catch_up, 8, troubled=ALL) == ALL
    assert behind(catch_up, 9, ALL - {"jobs"}, {"jobs"}) == {"jobs"}
    assert behind(catch_up, 12, troubled=ALL) == behind(catch_up, 20, troubled={"jobs"}) == {"jobs"}
    assert not behind(catch_up, 22, {"jobs"})


def test_a_slow_list_is_not_given_up_at_its_first_failure():
    catch_up = CatchUp(WATCHED)
    assert behind(catch_up, 0, ALL - {"jobs"}) == behind(catch_up, 60, troubled={"jobs"}) == {"jobs"}
