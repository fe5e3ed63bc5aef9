"""The observer's rules for kube-scheduler's pods, and for gangs whose pods a controller replaces."""

import time

import pytest

from chaos.history import History, differences
from chaos.ledger import JOB_LABEL, PLAIN, POD_GROUP, Job, Ledger, Moment
from chaos.owners import GANG_JOB, OTHER_DEPLOYMENT, OwnedJob


def told(story):
    """On two nodes that take one pod each: `p` arrives, `p@n` is bound, `-p` is deleted, `!p` is evicted, and pgsched
    writes to `*p`. At `...` a minute passes, and at `~~~` a minute of a fault. kube-scheduler places `other`."""
    ledger = Ledger({"a": 1, "b": 1})
    jobs = Job("own", PLAIN), Job("peer", PLAIN), Job("gang", POD_GROUP, size=2)
    ledger.jobs = {job.name: job for job in (*jobs, OwnedJob("job", GANG_JOB, 2), OwnedJob("other", OTHER_DEPLOYMENT))}
    for word in story.split():
        if word in ("...", "~~~"):
            then = time.time() - 60
            for pod in ledger.pods.values():
                pod.began = pod.began and Moment(then, then)
            ledger.faults += [(then, time.time())] * (word == "~~~")
            continue
        name, _, node = word.lstrip("-!*").partition("@")
        metadata = {"name": name, "uid": name, "resourceVersion": "1", "labels": {JOB_LABEL: name.rstrip("1234")}}
        metadata["managedFields"] = [{"manager": "pgsched" if word[0] == "*" else "kube-scheduler"}]
        status = {"phase": "Pending", "conditions": [{"type": "DisruptionTarget"}] * (word[0] == "!")}
        found = {"metadata": metadata, "spec": {"nodeName": node}, "status": status}
        ledger.see("DELETED" if word[0] in "-!" else "MODIFIED", found)
    return ledger


@pytest.mark.parametrize(
    ("story", "rejected"),
    [
        ("other@a own@a", ["own"]),
        ("own@a other@a", ["other"]),
        ("other@a ~~~ own@a", ["own"]),
        ("other@a own@b", []),
        ("gang1 gang2 gang1@a other@b gang2@b", ["gang2"]),
        ("job1 job2 job1@a job2@b !job1 !job2 job3 job4 job3@a job4@b", []),
    ],
)
def test_only_the_later_pod_of_a_race_is_rejected(story, rejected):
    ledger = told(story)
    assert not ledger.violations
    assert [pod.name for pod in ledger.pods.values() if pod.is_rejected] == rejected


@pytest.mark.parametrize(
    ("story", "complaint"),
    [
        ("other@a ... own@a", "node a is overfull"),
        ("other@b own@a peer@a", "node a is overfull"),
        ("other@b ... gang2 gang1@a", "gang gang is partial"),
        ("other@a !other", "pod other was evicted"),
        ("other@a -other", "pod other is lost"),
        ("*other", "pod other was written to"),
        ("job1@a", "it began before all its pods were made"),
        ("job1 job2 job1@a job2@b !job1 !job2 own@b job3 job4 job3@a", "it lacks 1, with room for 0"),
    ],
)
def test_what_no_race_excuses(story, complaint):
    (violation,) = told(story).violations
    assert complaint in violation


def test_a_replacement_does_not_hide_that_a_gang_was_evicted_in_part():
    ledger = told("job1 job2 job1@a job2@b !job1 job3 job3@a")
    assert "gang job stays partial: job2 was not evicted with the others" in differences(ledger, History(), History())
