"""Operators' jobs through their lives: stages, waves, restarts, scaling and verdicts."""

import json
from itertools import count

import pytest
from msgspec.structs import replace

from engine.test_controls import ask
from engine.world import World, node
from operators import controllers as c
from pgsched.explain.backoff import risk_to
from pgsched.integrations import registry
from pgsched.integrations.installation import Installation
from pgsched.model.history import AppEnd
from pgsched.model.owners import Owner
from pgsched.model.pods import Pod
from pgsched.model.waits import Code

GANG = "pgsched.io/gang"
COLLECTIONS = {each.name: each for each in registry.watched(Installation())}


class Cluster(World):
    """Takes manifests. Pods are all redirected to pgsched, and its one node limits only their number."""

    def __init__(self, slots=99):
        super().__init__(node("n", cpu=999, memory=999, slots=slots))
        self._uids = count()

    def create(self, obj):
        meta = obj["metadata"]
        meta |= {"namespace": "default", "creationTimestamp": "1970-01-12T13:46:40Z"}
        meta.setdefault("uid", meta["name"] if obj["kind"] == "Pod" else f"uid-{next(self._uids)}")
        if obj["kind"] == "Pod":
            obj["spec"]["schedulerName"] = "pgsched"
        collection = COLLECTIONS.get(f"{obj['kind'].lower()}s")
        if record := collection and collection.decode(json.dumps(obj).encode())[1]:
            self.put(record)
        return obj

    def add(self, pods):
        """Returns how many pods run then."""
        for each in pods:
            self.create(each)
        return len(self.settle().placements())

    def starts_whole(self, pods):
        before = self.add([])
        return (self.add(pods[:-1]), self.add(pods[-1:])) == (before, before + len(pods))

    def outcomes(self):
        return [each.outcome for each in self.wait_for(60).entries(AppEnd)]


def example(name, annotations=None, **spec):
    objects = c.load(c.DATA / f"{name}.yaml" if "/" in name else c.EXAMPLES / f"{name}.yaml")
    objects[-1]["metadata"].setdefault("annotations", {}).update(annotations or {})
    objects[-1]["spec"] |= spec
    return objects


def condition(kind):
    return {"conditions": [{"type": "Created", "status": "True"}, {"type": kind, "status": "True", "reason": "Why"}]}


def set_pods(world, job_set, *names):
    return [each for job in c.job_set_jobs(job_set, names or None) for each in c.job_pods(world.create(job))]


KINDS = ("jobset", "leaderworkerset", "raycluster", "rayjob", "trainjob", "pytorchjob", "mpijob")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("asked", "slots", "bound"), [("true", 2, 0), ("false", 1, 1), ("2", 1, 0), ("2", 2, 2), ("some", 9, 0)]
)
def test_the_annotation(kind, asked, slots, bound):
    world = Cluster(slots)
    assert world.add(c.first_pods(world.create, *example(kind, {GANG: asked}))) == bound


@pytest.mark.parametrize("kind", KINDS)
def test_the_owners_label_names_the_queue(kind):
    world, objects = Cluster(), example(kind)
    objects[-1]["metadata"]["labels"] = {"pgsched.io/queue": "research"}
    world.add(c.first_pods(world.create, *objects))
    assert [app.row.labelled_queue for app in world.model.apps.values()] == ["research"]


RANKS = {
    "jobset": {"driver": 1, "workers": 4},
    "leaderworkerset": {"leader": 1, "worker": 2},
    "raycluster": {"head": 1, "workers": 4},
    "pytorchjob": {"master": 1, "worker": 3},
    "mpi-operator/pi": {"worker": 2, "launcher": 1},
}


@pytest.mark.parametrize("kind", RANKS)
def test_ranks_count_through_the_whole_set_even_if_the_owner_is_late(kind):
    world = Cluster()
    pods = c.first_pods(world.create, *example(kind))
    owners = list(world.model.all(Owner).values())
    world.drop(Owner, *(each.key for each in owners))
    assert world.add(pods) == 0
    world.put(*owners)
    assert world.add([]) == len(pods)
    for _ in range(2):
        members = [world.model.tasks[each["metadata"]["name"]].member for each in pods]
        assert [(each.role.partition("/")[0], each.rank) for each in members] == [
            (role, rank) for role, size in RANKS[kind].items() for rank in range(size)
        ]
        world.restart()


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("jobset/startup-driver-ready", ["driver", "workers"]),
        ("jobset/depends-on", ["initializer", "launcher", "worker"]),
    ],
)
def test_a_job_sets_stages_each_start_whole(name, stages):
    world = Cluster()
    job_set = world.create(*example(name))
    for stage in stages:
        assert world.starts_whole(set_pods(world, job_set, stage))
        if stage == "initializer":
            world.finish(*world.placements())


def test_a_train_jobs_nodes_follow_its_initializer():
    world = Cluster()
    runtime, train_job = map(world.create, example("trainer/05-multi-step"))
    job_set = world.create(c.train_job_set(train_job, runtime))
    assert world.starts_whole(set_pods(world, job_set, "dataset-initializer"))
    world.finish(*world.placements())
    assert world.starts_whole(set_pods(world, job_set, "node"))


def test_exclusive_jobs_start_with_their_leaders_and_a_lost_one_waits_for_no_follower():
    world = Cluster()
    jobs = [world.create(each) for each in c.job_set_jobs(world.create(*example("jobset/exclusive-placement")))]
    assert world.starts_whole([each for job in jobs for each in c.job_pods(job, [0])])
    assert world.starts_whole([each for job in jobs for each in c.job_pods(job, [1, 2])])
    world.remove(*world.placements(jobs[0]["metadata"]["name"]))
    assert world.starts_whole(c.job_pods(jobs[0], [0]))
    assert world.starts_whole(c.job_pods(jobs[0], [1, 2]))


def test_a_job_sets_last_wave_is_short_and_its_restart_is_whole():
    world, (job_set,) = Cluster(), example("jobset")
    job_set["spec"]["replicatedJobs"][1]["template"]["spec"]["completions"] = 3
    jobs = [world.create(each) for each in c.job_set_jobs(world.create(job_set))]
    assert world.starts_whole([each for job in jobs for each in c.job_pods(job)])
    world.finish(*world.placements("train-workers"))
    for job in jobs[1:]:
        world.create(job | {"status": {"succeeded": 2}})
    assert world.starts_whole([each for job in jobs[1:] for each in c.job_pods(job, [2])])
    world.remove(*world.model.all(Pod))
    assert world.starts_whole(set_pods(world, job_set))
    assert world.outcomes() == []


@pytest.mark.parametrize(
    "objects", [example("leaderworkerset", startupPolicy="LeaderReady"), example("lws/lws-exclusive-placement")]
)
def test_workers_that_follow_their_leader_start_whole(objects):
    world = Cluster()
    leader, *workers = c.group_pods(world.create(*objects), 0)
    assert world.starts_whole([leader]) and world.starts_whole(workers)


def test_each_group_is_a_gang_of_its_own_revisions_size():
    world = Cluster()
    lws = world.create(*example("leaderworkerset"))
    old = c.group_pods(lws, 0)
    lws["spec"]["leaderWorkerTemplate"]["size"] = 5
    assert world.starts_whole(c.group_pods(world.create(lws), 1)) and world.starts_whole(old)


def test_a_launcher_follows_its_workers_in_the_same_app():
    world = Cluster()
    mpi_job = world.create(*example("mpijob"))
    assert world.starts_whole(c.mpi_workers(mpi_job))
    assert world.starts_whole(c.job_pods(world.create(c.mpi_launcher(mpi_job))))
    assert list(world.model.apps) == ["default/mpijob:solve"]


def test_a_ray_cluster_is_suspended_resumed_and_scaled():
    world = Cluster()
    cluster = world.create(*example("raycluster", suspend=True))
    assert world.add(c.ray_pods(cluster)) == 0 and world.wait("ray-head").code is Code.OWNER_SUSPENDED
    cluster["spec"]["suspend"] = False
    assert world.add([cluster]) == 5
    cluster["spec"]["workerGroupSpecs"][0]["replicas"] = 3
    assert world.starts_whole(c.ray_pods(world.create(cluster))[5:])


def in_racks(*sizes):
    world = Cluster(slots=0)
    world.put(*(node(f"r{rack}", slots=size, labels={"rack": f"r{rack}"}) for rack, size in enumerate(sizes)))
    return world


def racked_job_set(world, **annotations):
    (job_set,) = example("jobset")
    marks = {f"kueue.x-k8s.io/podset-{key.replace('_', '-')}": value for key, value in annotations.items()}
    job_set["spec"]["replicatedJobs"][1]["template"]["spec"]["template"]["metadata"] = {"annotations": marks}
    return set_pods(world, world.create(job_set))


@pytest.mark.parametrize(
    ("size", "racks", "bound"), [(2, (3, 2), 5), (2, (3, 1, 1), 0), (4, (3, 2), 0), (4, (1, 4), 5)]
)
def test_slices_are_cut_across_a_replicated_jobs_jobs(size, racks, bound):
    world = in_racks(*racks)
    assert world.add(racked_job_set(world, slice_required_topology="rack", slice_size=str(size))) == bound
    assert len(set(world.placements("train-workers-1").values())) == bool(bound)


@pytest.mark.parametrize(("racks", "bound"), [((3, 2), 0), ((1, 4), 5)])
def test_a_templates_topology_holds_for_its_own_pod_set(racks, bound):
    world = in_racks(*racks)
    assert world.add(racked_job_set(world, required_topology="rack")) == bound


def minimum(obj):
    world = Cluster()
    world.create(obj)
    (owner,) = world.model.all(Owner).values()
    return owner.gang.minimum or owner.gang.pods.minimum


@pytest.mark.parametrize(
    ("autoscales", "workers", "expected"),
    [
        (False, {"minReplicas": 3}, 7),
        (False, {"maxReplicas": 1}, 3),
        (False, {"suspend": True}, 1),
        (True, {"minReplicas": 1}, 3),
        (True, {}, 1),
        (False, {"template": {"spec": {"schedulerName": "other"}}}, 1),
        (False, {"template": {"metadata": {"annotations": {GANG: "false"}}, "spec": {"schedulerName": "pgsched"}}}, 1),
    ],
)
def test_a_ray_clusters_size(autoscales, workers, expected):
    (cluster,) = example("raycluster", enableInTreeAutoscaling=autoscales)
    cluster["spec"]["workerGroupSpecs"][0] |= workers
    assert minimum(cluster) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"elasticPolicy": {}}, 4),
        ({"elasticPolicy": {"minReplicas": 2, "maxReplicas": 8}}, 2),
        ({"elasticPolicy": {"minReplicas": 9}}, 4),
        ({"elasticPolicy": {"minReplicas": 2}, "runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}, 3),
    ],
)
def test_a_pytorch_jobs_size(spec, expected):
    assert minimum(*example("pytorchjob", **spec)) == expected


def test_a_huge_job_set_makes_a_small_row():
    world, (job_set,) = Cluster(), example("jobset")
    job_set["spec"]["replicatedJobs"][1]["replicas"] = 10**9
    world.create(job_set)
    assert len(repr(world.model.all(Owner))) < 3000 and minimum(job_set) == 2 * 10**9 + 1


@pytest.mark.parametrize(
    ("marks", "app"),
    [
        ({"labels": {"scheduling.x-k8s.io/pod-group": "g"}}, "podgroup:g"),
        ({"annotations": {"scheduling.k8s.io/group-name": "g"}}, "g"),
    ],
)
def test_the_operators_pod_group_wins(marks, app):
    world = Cluster()
    pods = c.first_pods(world.create, *example("pytorchjob"))
    for each in pods:
        for field, values in marks.items():
            each["metadata"][field] |= values
    assert world.add(pods) == 0 and list(world.model.apps) == [f"default/{app}"]
    assert world.wait("train-master-0").code is Code.GROUP_MISSING


@pytest.mark.parametrize(
    ("kind", "status", "outcome"),
    [
        ("jobset", condition("Completed"), "succeeded"),
        ("jobset", condition("Failed"), "failed"),
        ("trainjob", condition("Complete"), "succeeded"),
        ("trainjob", condition("Failed"), "failed"),
        ("pytorchjob", condition("Succeeded"), "succeeded"),
        ("mpijob", condition("Succeeded"), "succeeded"),
        ("mpijob", condition("Failed"), "failed"),
        ("mpijob", condition("Running"), "cancelled"),
        ("rayjob", {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}, "succeeded"),
        ("rayjob", {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, "cancelled"),
        ("rayjob", {"jobDeploymentStatus": "Failed", "jobStatus": "RUNNING"}, "failed"),
    ],
)
def test_the_verdict_outlasts_an_owner_whose_pods_still_run(kind, status, outcome):
    world, objects = Cluster(), example(kind)
    world.add(c.first_pods(world.create, *objects))
    world.add([objects[-1] | {"status": status}])
    world.drop(Owner, *world.model.all(Owner))
    world.put(*(replace(each, gone_by=world.now + 30) for each in world.model.all(Pod).values()))
    world.settle().reap()
    assert world.outcomes() == [outcome]


def test_a_restart_is_whole_while_the_failed_job_is_still_being_deleted():
    world = Cluster()
    job_set = world.create(*example("jobset"))
    (driver,) = map(world.create, c.job_set_jobs(job_set, ["driver"]))
    world.add(c.job_pods(driver) + set_pods(world, job_set, "workers"))
    driver["metadata"]["deletionTimestamp"] = "1970-01-12T13:46:40Z"
    world.create(driver | {"status": condition("Failed")})
    world.remove(*world.model.all(Pod))
    assert world.add(set_pods(world, job_set, "workers")) == 0
    assert world.add(set_pods(world, job_set, "driver")) == 5


@pytest.mark.parametrize("failed", [0, 2])
def test_an_exclusive_jobs_failed_index_is_not_waited_for(failed):
    world = Cluster()
    jobs = [world.create(each) for each in c.job_set_jobs(world.create(*example("jobset/exclusive-placement")))]
    assert world.add([each for job in jobs for each in c.job_pods(job)]) == 9
    world.finish(f"{jobs[0]['metadata']['name']}-{failed}", phase="Failed")
    world.create(jobs[0] | {"status": {"failedIndexes": str(failed)}})
    world.remove(*(f"{jobs[1]['metadata']['name']}-{index}" for index in (1, 2)))
    assert world.starts_whole(c.job_pods(jobs[1], [1, 2]))


@pytest.mark.parametrize("command", ["hold", "kill"])
def test_a_command_outlasts_a_job_sets_restart_but_not_the_job_set(command):
    world = Cluster(slots=4)
    job_set = world.create(*example("jobset"))

    def remade(job_set):
        world.remove(*world.model.all(Pod))
        world.settle()
        return world.add(set_pods(world, job_set))

    assert remade(job_set) == 0 and ask(world, command, "jobset:train").outcome == "done"
    world.put(node("m", cpu=99))
    assert remade(job_set) == remade(job_set) == 0
    assert ask(world, "release", "jobset:train").outcome == "done" and world.add([]) == 5
    assert ask(world, command, "jobset:train").outcome == "done"
    assert remade(world.create(*example("jobset"))) == 5


def test_an_elastic_job_starts_with_worker_0_even_if_that_is_the_youngest():
    world, (job,) = Cluster(slots=2), example("pytorchjob", elasticPolicy={"minReplicas": 2})
    del job["spec"]["pytorchReplicaSpecs"]["Master"]
    for each in c.pytorch_pods(world.create(job)):
        world.create(each)
    world.change(Pod, "train-worker-0", created_at=world.now + 1)
    assert sorted(world.settle().placements()) == ["train-worker-0", "train-worker-1"]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_ray_replica_above_the_minimum_starts_on_all_its_hosts_or_none(is_late):
    world = Cluster(slots=4)
    cluster = world.create(*example("raycluster", enableInTreeAutoscaling=True))
    if is_late:
        world.drop(Owner, "default/raycluster:ray")
    world.add(c.ray_pods(cluster))
    assert world.add([cluster]) == 3
    world.put(node("m", slots=1))
    assert world.add([]) == 5


@pytest.mark.parametrize(("limit", "is_at_risk"), [(6, False), (0, True)])
def test_workers_do_not_count_against_their_launchers_backoff_limit(limit, is_at_risk):
    world = Cluster()
    launcher = c.mpi_launcher(world.create(*example("mpijob")))
    launcher["spec"]["backoffLimit"] = limit
    world.create(launcher)
    assert bool(risk_to([world.get(Owner, "default/job:solve-launcher")], running=9)) == is_at_risk
