"""The Leases that keep two databases from sharing a scheduler name."""

import pytest

from pgsched.kube.client import KubeError
from pgsched.kube.lease import Leases
from support import consistently, eventually
from support.accounts import account


def test_a_second_database_waits_until_the_lease_lapses(loop, client, cluster):
    def start(holder, *names):
        leases = Leases(client, names, holder, duration_s=3)
        return leases, loop.start(leases.run())

    first, first_running = start("db-1", "volcano")
    loop.wait(first.wait())
    second, _ = start("db-2", "pgsched", "volcano")
    unrelated, _ = start("db-3", "other")
    eventually(lambda: "another database (db-1) holds the scheduler name volcano" in second.reason)
    eventually(lambda: unrelated.held)

    first_running.cancel()
    standby, standby_running = start("db-1", "volcano")
    eventually(lambda: standby.held)
    assert not second.held and cluster.get("Lease", "pgsched-pgsched", "kube-system") is None

    standby_running.cancel()
    eventually(lambda: second.held)
    assert not standby.held and not first.held
    assert cluster.get("Lease", "pgsched-volcano", "kube-system")["spec"]["holderIdentity"] == "db-2"
    returning, _ = start("db-1", "volcano")
    eventually(lambda: "(db-2)" in returning.reason)
    consistently(lambda: not returning.held, for_s=0.5)


def test_missing_rights_and_impossible_names_are_named(loop, client, cluster, control_plane, tmp_path):
    powerless = loop.connect(control_plane.write_kubeconfig(tmp_path / "config", account(cluster, "powerless")))
    with pytest.raises(KubeError, match=r"Lease for the scheduler name pgsched.*kube-system.*RBAC"):
        loop.wait(Leases(powerless, ["pgsched"], "db").run())
    with pytest.raises(KubeError, match="cannot be a scheduler name"):
        loop.wait(Leases(client, ["My Scheduler"], "db").run())
