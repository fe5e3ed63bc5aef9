"""The observer's rules object to each kind of fault, and to nothing in a story that is right."""

import time
from collections import namedtuple

import pytest

from chaos.controls import Orders
from chaos.history import History, differences
from chaos.ledger import JOB_LABEL, PLAIN, POD_GROUP, Job, Ledger

Placement = namedtuple("Placement", "pod pod_uid node chosen_by bound_at released_at release_reason")
Preemption = namedtuple("Preemption", "victim_pod victim_uid preemptor_uid reprieve")


def pod(name, node="", evicted=False, ended=False):
    conditions = [{"type": "DisruptionTarget"}] if evicted else []
    return {
        "metadata": {"name": name, "uid": name, "resourceVersion": "1", "labels": {JOB_LABEL: name.rstrip("12")}},
        "spec": {"nodeName": node},
        "status": {"phase": "Succeeded" if ended else "Running" if node else "Pending", "conditions": conditions},
    }


def told(story):
    """On two nodes that take one pod each: `p` arrives, `p@n` is bound, `.p` ends, `-p` is deleted, `!p` is evicted."""
    ledger = Ledger({"a": 1, "b": 1})
    jobs = Job("low", PLAIN), Job("peer", PLAIN), Job("high", PLAIN, priority=1), Job("gang", POD_GROUP, size=2)
    ledger.jobs.update((job.name, job) for job in (*jobs, Job("top", PLAIN, priority=2)))
    for word in story.split():
        name, _, node = word.lstrip("-!.").partition("@")
        ledger.see("DELETED" if word[0] in "-!" else "MODIFIED", pod(name, node, word[0] == "!", word[0] == "."))
    return ledger


def placed(name, node, reason=None, by="score"):
    return Placement(name, name, node, by, 1, reason and 2, reason)


@pytest.mark.parametrize(
    ("story", "complaint"),
    [
        ("low@a peer@a", "node a is overfull"),
        ("low@a -low", "pod low is lost"),
        ("gang1@a gang2 low@b", "gang gang is partial"),
        ("low@b gang2 gang1@a", "gang gang is partial"),
    ],
)
def test_what_is_wrong_at_once(story, complaint):
    (violation,) = told(story).violations
    assert violation.startswith(complaint)


EVICTED = placed("low", "a", "evicted")


@pytest.mark.parametrize(
    ("story", "placements", "gainer", "complaint"),
    [
        ("low@a high !low high@a", [EVICTED, placed("high", "a")], "high", None),
        ("low@a high top !low top@a high@b", [EVICTED, placed("top", "a"), placed("high", "b")], "high", None),
        ("low@a high top high@b !low top@a", [EVICTED, placed("top", "a"), placed("high", "b")], "high", None),
        ("gang1 gang2 gang1@a gang2@b", [placed("gang1", "a"), placed("gang2", "b")], None, None),
        ("low@a high .low high@a !low", [EVICTED, placed("high", "a")], "high", None),
        ("low@a high@b .low !low", [EVICTED, placed("high", "b")], "high", "already bound"),
        ("low", [], None, "never bound"),
        ("gang2 gang1@a", [placed("gang1", "a")], None, "stays partial"),
        ("gang1@a gang2@b !gang1", [], None, "stays partial"),
        ("low@a !low", [EVICTED], None, "history has no reason"),
        ("low@a peer !low peer@a", [EVICTED, placed("peer", "a")], "peer", "no higher priority"),
        ("low@a high !low", [EVICTED], "high", "high is not bound"),
        ("low@a high@b !low", [EVICTED, placed("high", "b")], "high", "already bound"),
        ("low@a high !low high@b", [EVICTED, placed("high", "b")], "high", "did not use the room"),
        ("low@a high@b", [placed("low", "a"), placed("high", "b")], "high", "was evicted, but it runs"),
        ("low@a", [placed("low", "b")], None, "runs on a, but not in history"),
        ("low@a", [placed("low", "a", by="adopted")], None, "no such decision was committed"),
        ("low@a", [placed("low", "a"), placed("low", "a", "deleted")], None, "bound 2 times"),
        ("", [placed("low", "a", "deleted")], None, "it never was"),
    ],
)
def test_what_is_wrong_at_rest(story, placements, gainer, complaint):
    ledger = told(story)
    history = History(set(placements), {Preemption("low", "low", gainer, None)} if gainer else set())
    found = "\n".join([*ledger.violations, *differences(ledger, history, History())])
    assert complaint in found if complaint else not found


def test_an_eviction_begins_when_the_api_server_marks_the_pod():
    ledger = told("low@a high")
    for change, found in [("MODIFIED", pod("low", "a", True)), ("MODIFIED", pod("high", "b"))]:
        ledger.see(change, found)
    ledger.see("DELETED", pod("low", "a", True))
    history = History({EVICTED, placed("high", "b")}, {Preemption("low", "low", "high", None)})
    assert list(differences(ledger, history, History())) == [
        "the eviction of low was needless: high did not use the room"
    ]


@pytest.mark.parametrize("succeeded", [True, False])
def test_only_a_victim_that_ended_by_itself_may_be_called_reprieved(succeeded):
    ledger = told("low@a high")
    leaving = pod("low", "a", evicted=True)
    leaving["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
    ledger.see("MODIFIED", leaving)
    ledger.see("DELETED", pod("low", "a", evicted=True, ended=succeeded))
    ledger.see("MODIFIED", pod("high", "a"))
    reprieved = Preemption("low", "low", "high", "it ended before the eviction reached it")
    found = differences(ledger, History({placed("low", "a", "succeeded"), placed("high", "a")}, {reprieved}), History())
    assert ("pod low was evicted, but history says that it was reprieved" in found) != succeeded


def test_a_pod_that_goes_while_the_watch_is_broken_must_be_accounted_for():
    ledger = told("low@a")
    ledger.see_all([pod("peer", "a")], 2)
    history = History({placed("low", "a", "deleted"), placed("peer", "a")})
    assert not ledger.violations
    assert list(differences(ledger, history, History())) == ["the eviction of low was needless: history has no reason"]


def test_an_eviction_that_was_lost_with_the_database_is_judged_by_what_it_held():
    ledger = told("low@a high !low high@a")
    kept = History({placed("low", "a", "deleted"), placed("high", "a", by="adopted")})
    lost = History({EVICTED, placed("high", "a")}, {Preemption("low", "low", "high", None)})
    assert not list(differences(ledger, kept, lost))
    assert "pod low was evicted, but history says deleted" in differences(ledger, kept, History())


@pytest.mark.parametrize(("lifted", "lost", "is_wrong"), [("", False, True), ("held", False, False), ("", True, False)])
def test_a_pod_may_not_start_against_an_order_that_the_database_still_has(lifted, lost, is_wrong):
    orders = Orders(ledger := Ledger({}))
    orders.forbid("held", "p")
    orders.lift(lifted)
    ledger.lost_at = time.time() * lost
    orders.see("MODIFIED", pod("p", "a"))
    assert ledger.violations == ["pod p started, though held"] * is_wrong
