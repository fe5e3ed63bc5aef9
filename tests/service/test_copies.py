"""A physical copy of the database, as a streaming replica or a restored snapshot is."""

import os
import shutil
import subprocess

import psycopg
import pytest

from pgsched.sandbox.postgres import Postgres
from support import consistently, eventually
from support.waiting import changes
from support.workload import Workload


@pytest.fixture
def streaming_replica(postgres, tmp_path):
    """A function that starts one, from a base backup."""
    copy = Postgres(tmp_path / "copy")

    def start():
        data = copy.folder / "data"
        backup = ["-d", postgres.url(), "-D", data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        subprocess.run([postgres.bin / "pg_basebackup", *backup], check=True)
        shutil.copy(postgres.folder / "password", copy.folder)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", "nobody", data], check=True)
        copy.start()
        return copy

    yield start
    copy.crash()


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(statement).fetchall()


def lease(cluster):
    return cluster.get("Lease", "pgsched-pgsched", "kube-system")["spec"]


def test_a_copy_waits_beside_the_original_even_through_its_failovers(
    scheduler, workload, streaming_replica, database_url, postgres, cluster
):
    leader = scheduler().wait_ready()
    scheduler().wait_ready()
    copy = streaming_replica()
    execute(copy.url(), "SELECT pg_promote()")
    rival = scheduler(database_url=(copy_url := copy.url(database_url.rpartition("/")[2])))
    eventually(lambda: "a copy of this database" in rival.log)
    changes(lambda: lease(cluster)["renewTime"], times=2)
    for fault in (leader.stop, postgres.start):
        fault()
        workload.add()
        workload.settles()
    consistently(lambda: not rival.is_ready(), for_s=0.5)
    assert execute(copy_url, "SELECT count(*) FROM audit.pods") == [(0,)]


def test_a_promoted_replica_takes_over_without_waiting_for_the_lease_to_lapse(
    scheduler, streaming_replica, database_url, postgres, cluster
):
    copy = streaming_replica()
    both = database_url.replace(f":{postgres.port}/", f":{postgres.port},127.0.0.1:{copy.port}/")
    url = f"{both}?target_session_attrs=read-write"
    workload = Workload(cluster, lambda statement: execute(url, statement))
    for replica in [scheduler(database_url=url), scheduler(database_url=url)]:
        replica.wait_ready()
    workload.add()
    workload.settles()
    postgres.crash()
    eventually(lambda: lease(cluster)["holderIdentity"].endswith("/released"))
    cluster.patch("Lease", "pgsched-pgsched", {"spec": {"leaseDurationSeconds": 3600}}, "kube-system")
    execute(copy.url(), "SELECT pg_promote()")
    workload.add()
    workload.settles()
