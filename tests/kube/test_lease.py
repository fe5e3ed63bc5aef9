"""The Leases that keep two databases from sharing a scheduler name."""

import time
from datetime import datetime

import pytest
from structlog.testing import capture_logs

from pgsched.kube.client import KubeError
from pgsched.kube.lease import LeaseObserver, Leases
from pgsched.sandbox import objects as k
from support import consistently, eventually
from support.accounts import account
from support.waiting import changes


@pytest.fixture
def start(loop, client):
    def start(database, *names, server="a", duration_s=3, leads=lambda: True, observer=None):
        leases = Leases(observer or LeaseObserver(client, names), database, server, leads, duration_s)
        return leases, loop.start(leases.run())

    return start


def holder(cluster):
    return cluster.get("Lease", "pgsched-pgsched", "kube-system")["spec"]["holderIdentity"]


def test_a_second_database_waits_until_the_lease_lapses(loop, start, cluster):
    first, first_running = start("db-1", "volcano")
    loop.wait(first.wait())
    second, _ = start("db-2", "pgsched", "volcano")
    unrelated, _ = start("db-3", "other")
    eventually(lambda: "another database (db-1/a) holds the scheduler name volcano" in second.reason)
    eventually(lambda: unrelated.held)

    first_running.cancel()
    standby, standby_running = start("db-1", "volcano")
    eventually(lambda: standby.held)
    assert not second.held and cluster.get("Lease", "pgsched-pgsched", "kube-system") is None

    standby_running.cancel()
    eventually(lambda: second.held)
    assert not standby.held and not first.held
    assert cluster.get("Lease", "pgsched-volcano", "kube-system")["spec"]["holderIdentity"] == "db-2/a"
    returning, _ = start("db-1", "volcano")
    eventually(lambda: "(db-2/a)" in returning.reason)
    consistently(lambda: not returning.held, for_s=0.5)


def test_a_released_lease_goes_to_the_next_server_and_not_to_a_copy_that_ran_beside_it(loop, start, cluster):
    def renewed_at():
        return cluster.get("Lease", "pgsched-pgsched", "kube-system")["spec"]["renewTime"]

    first, running = start("db", "pgsched", duration_s=5)
    loop.wait(first.wait())
    copy, _ = start("db", "pgsched", server="copy")
    eventually(lambda: "a copy of this database (db/a)" in copy.reason)
    changes(renewed_at, times=2)
    running.cancel()
    loop.wait(first.release())
    stranger, _ = start("other", "pgsched")
    eventually(lambda: "(db/released)" in copy.reason and "(db/released)" in stranger.reason)
    restarted, _ = start("db", "pgsched", server="restarted")
    loop.wait(restarted.wait())
    assert not (first.held or copy.held or stranger.held)


def test_a_deposed_leader_neither_renews_nor_releases_its_successors_lease(loop, start, cluster):
    terms = ["first"]
    first, running = start("db", "pgsched", duration_s=2, leads=lambda: terms[-1] == "first")
    loop.wait(first.wait())
    terms.append("second")
    second, _ = start("db", "pgsched", duration_s=30)
    eventually(lambda: second.held and not first.held, timeout_s=60)
    running.cancel()
    loop.wait(first.release())
    assert holder(cluster) == "db/a"


def test_the_wait_for_a_dead_leaders_lease_starts_before_the_term(loop, client, start):
    dead, running = start("db", "pgsched", duration_s=2)
    loop.wait(dead.wait())
    running.cancel()
    observer = LeaseObserver(client, ["pgsched"])
    eventually(lambda: loop.wait(observer.glance()) or observer.unchanged_s("pgsched") > 2)
    promoted, _ = start("db", server="promoted", duration_s=6000, observer=observer)  # It gets one try.
    eventually(lambda: promoted.held)


def test_a_lease_of_the_previous_release_is_taken_once_it_misses_a_renewal(start, cluster):
    spec = {"holderIdentity": "db", "leaseDurationSeconds": 5}
    cluster.create(k.manifest("coordination.k8s.io/v1", "Lease", "pgsched-pgsched", "kube-system", spec=spec))
    began = time.monotonic()
    with capture_logs() as logs:
        upgraded, _ = start("db", "pgsched")
        eventually(lambda: upgraded.held)
    assert time.monotonic() - began >= 2
    assert [entry["reason"].partition(",")[0] for entry in logs] == ["version 0.2.0 held the scheduler name pgsched"]


def test_a_lease_can_be_written_on_a_whole_second(start, cluster, monkeypatch):
    class WholeSeconds(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone).replace(microsecond=0)

    monkeypatch.setattr("pgsched.kube.lease.datetime", WholeSeconds)
    leases, _ = start("db", "pgsched")
    eventually(lambda: leases.held)
    assert holder(cluster) == "db/a"


def test_missing_rights_and_impossible_names_are_named(loop, client, cluster, control_plane, tmp_path):
    powerless = loop.connect(control_plane.write_kubeconfig(tmp_path / "config", account(cluster, "powerless")))
    with pytest.raises(KubeError, match=r"Lease for the scheduler name pgsched.*kube-system.*RBAC"):
        loop.wait(Leases(LeaseObserver(powerless, ["pgsched"]), "db", "a", lambda: True).run())
    with pytest.raises(KubeError, match="cannot be a scheduler name"):
        loop.wait(Leases(LeaseObserver(client, ["My Scheduler"]), "db", "a", lambda: True).run())
