"""One small cluster in which a little of everything has happened, under a real scheduler."""

import contextlib
import json
import subprocess
from typing import NamedTuple

import psycopg

from pgsched.sandbox import objects as k
from pgsched.sandbox import volcano
from pgsched.sandbox.replica import PGSCHED, Replica, environment
from support import eventually
from support.cluster import Cluster

HOSTILE = "=<img src=x onerror=alert(1)>\x1b[31m/'\"%s"
QUEUES = """
partitions:
  - name: default
    placementrules: [{name: provided}, {name: tag, value: namespace}]
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: ops
          - name: research
            resources: {guaranteed: {vcore: 2}, max: {vcore: 4}}
            limits:
              - {users: [ann], maxresources: {vcore: 4}}
              - {groups: [data], maxapplications: 5}
"""


class Scene(NamedTuple):
    cluster: Cluster
    scheduler: Replica
    database_url: str

    def sql(self, statement):
        with psycopg.connect(self.database_url, row_factory=psycopg.rows.namedtuple_row) as connection:
            return connection.execute(statement).fetchall()


def member(name, app, cpu, namespace, user="bob", groups=(), **options):
    notes = {
        "yunikorn.apache.org/app-id": app,
        "yunikorn.apache.org/user.info": json.dumps({"user": user, "groups": groups}),
    }
    return k.pod(name, cpu, namespace=namespace, annotations=notes, **options)


def of_job(name, pod):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}


@contextlib.contextmanager
def staged(control_plane, postgres, folder):
    """It leaves its database behind."""
    name = folder.name.replace("-", "_")
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(control_plane)
        cleanup.callback(cluster.close)
        cleanup.callback(cluster.wipe)
        volcano.install_crds(cluster)
        cleanup.enter_context(cluster.kubelet)
        cluster.create(k.namespace("research"), k.namespace("ops"), k.namespace("lost"), k.priority_class("high", 100))
        cluster.create(
            k.config_map("yunikorn-configs", {"queues.yaml": QUEUES}),
            k.node("big", 9),
            k.node("tainted", 9, taints=[{"key": "infra", "effect": "NoSchedule"}]),
            k.node("cordoned", 9, unschedulable=True),
            k.pod("foreign", "500m", schedulerName="default-scheduler", nodeName="big"),
            *(member(f"etl-{index}", "etl", 2, "research", "ann", ["data"]) for index in range(2)),
            k.pod_group("low", 1),
            k.pod("low", 4, group="low"),
            k.pod("twice", "10m", namespace="ops", run_s=0),
            member("odd", HOSTILE, "10m", "ops", HOSTILE),
            member("stray", "stray-app", 1, "lost"),
            k.pod("doomed", "10m", namespace="ops"),
        )
        scheduler = Replica(cluster.kubeconfig, postgres.url(name), folder / "scheduler.log")
        cleanup.callback(scheduler.kill)
        scene = Scene(cluster, scheduler, postgres.url(name))
        _play(scene)
        yield scene


def _play(scene):
    cluster, sql = scene.cluster, scene.sql
    scene.scheduler.wait_ready()

    def settles(query, expected):
        eventually(lambda: {tuple(row) if len(row) > 1 else row[0] for row in sql(query)}, query, equals=expected)

    settles("SELECT pod FROM audit.cluster_at(now())", {"etl-0", "etl-1", "low", "odd", "doomed"})
    settles("SELECT pod FROM audit.placements WHERE release_reason = 'succeeded'", {"twice"})
    settles("SELECT app FROM audit.apps WHERE state = 'Failed'", {"stray-app"})
    cluster.delete("Pod", "twice", "ops")
    cluster.create(
        k.pod_group("urgent", 1, priorityClassName="high"),
        k.pod("urgent", 4, group="urgent", priorityClassName="high"),
        k.pod("twice", "10m", namespace="ops"),
    )
    subprocess.run([*PGSCHED, "kill", "ops/pod:doomed"], env=environment(scene.database_url), check=True)
    settles("SELECT pod FROM audit.cluster_at(now())", {"etl-0", "etl-1", "urgent", "odd", "twice"})
    cluster.create(
        member("etl-2", "etl", 1, "research", "ann", ["data"]),
        member("report", "report", 1, "research"),
        of_job("render", k.pod("wide", "10m", gpus=1, namespace="ops")),
        k.pod("more", 2, namespace="ops"),
        k.pod("withdrawn", 3, namespace="ops"),
        k.pod_group("gang", 3),
        *k.pods("gang", 3, "200m", group="gang"),
    )
    waits = {("etl-2", "queue_maximum"), ("report", "queue_maximum"), ("wide", "no_node"), ("more", "no_node")}
    waits |= {(f"gang-{index}", "gang_no_room") for index in range(3)}
    settles("SELECT pod, reason FROM audit.waits WHERE ended_at IS NULL", waits | {("withdrawn", "no_node")})
    cluster.delete("Pod", "withdrawn", "ops")
    settles("SELECT pod, reason FROM audit.waits WHERE ended_at IS NULL", waits)
