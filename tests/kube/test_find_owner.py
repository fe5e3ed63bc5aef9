"""Whether the watch is yet to bring an owner, by the API server's own answers."""

from dataclasses import replace

import pytest

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes.answers import call
from pgsched.integrations.owners import calls
from pgsched.integrations.registry import watched
from pgsched.model.api import DONE, Done
from pgsched.model.effects import FindOwner
from pgsched.model.owners import OwnerAbsent
from pgsched.model.records import Ref
from pgsched.sandbox import objects as k
from support.accounts import account

ANSWER = OwnerAbsent("default/1", "default/job:j")


def test_only_an_owner_that_would_be_mirrored_is_waited_for(loop, client, connect_as, cluster, monkeypatch):
    def find(name, uid="", by=client):
        attempt, response = call(FindOwner(Ref("Job", "default", name, uid), ANSWER), Installation()), None
        with pytest.raises(StopIteration) as end:
            while True:
                response = loop.wait(by.request(attempt.send(response), 10))
        return end.value.value

    cluster.create(k.job(k.pod("j"), suspend=True), k.job(k.pod("other", schedulerName="other"), suspend=True))
    absent, stranger = Done(found=(ANSWER,)), connect_as({"token": account(cluster, "nobody")})
    assert find("j") == find("j", cluster.get("Job", "j", "default")["metadata"]["uid"]) == DONE
    assert find("j", "namesake") == find("gone") == find("other") == find("j,a=b") == absent
    assert "forbidden" in find("j", by=stranger).answer

    jobs = next(each for each in watched(Installation()) if each.name == "jobs")
    for path in ("/apis/example.com/v1/jobs", "/apis/apps/v1/jobs"):
        monkeypatch.setattr(calls, "watched", lambda _, path=path: [replace(jobs, path=path)])
        assert find("j") == find("j", by=stranger) == absent
    monkeypatch.setattr(calls, "watched", lambda _: [replace(jobs, path="/apis/batch/v9/jobs", fallback=jobs)])
    assert find("j") == DONE
