"""Makes the objects that each operator's source makes of a job. No operator runs in these tests."""

import gzip
from copy import deepcopy
from pathlib import Path

import yaml

DATA = Path(__file__).parents[1] / "data"
EXAMPLES = Path(__file__).parents[2] / "examples/gangs"
JOBSET, LWS, KUBEFLOW = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/", "training.kubeflow.org/"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def load(path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def child(owner, api_version, kind, name, template=None, labels=None, annotations=None):
    meta, template = owner["metadata"], deepcopy(template or {})
    given = template.get("metadata", {})
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]}
    metadata = {
        "namespace": meta["namespace"],
        "name": name,
        "labels": given.get("labels", {}) | (labels or {}),
        "annotations": given.get("annotations", {}) | (annotations or {}),
        "ownerReferences": [reference | {"controller": True}],
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": template.get("spec", {})}


def pod(owner, name, template, labels=None, annotations=None):
    return child(owner, "v1", "Pod", name, template, labels, annotations)


def job(owner, name, template, labels, annotations=None):
    made = child(owner, "batch/v1", "Job", name, template)
    pods = made["spec"]["template"]
    pods["spec"].setdefault("restartPolicy", "OnFailure")
    marks = pods.setdefault("metadata", {})
    marks["labels"] = marks.get("labels", {}) | labels
    marks["annotations"] = marks.get("annotations", {}) | (annotations or {})
    return made


def job_pods(made, indexes=None):
    name, spec = made["metadata"]["name"], made["spec"]
    marks = {
        index: {"batch.kubernetes.io/job-completion-index": str(index)}
        if spec.get("completionMode") == "Indexed"
        else {}
        for index in indexes or range(spec.get("parallelism", 1))
    }
    return [pod(made, f"{name}-{index}", spec["template"], each, each) for index, each in marks.items()]


def job_set_jobs(job_set, names=None):
    """Those of the named replicated jobs, or of all."""
    meta, jobs = job_set["metadata"], []
    exclusive = {key: value for key, value in meta.get("annotations", {}).items() if key == EXCLUSIVE}
    for each in job_set["spec"]["replicatedJobs"]:
        for index in range(each.get("replicas", 1) if names is None or each["name"] in names else 0):
            marks = {"jobset-name": meta["name"], "jobset-uid": meta["uid"], "replicatedjob-name": each["name"]}
            labels = {JOBSET + key: value for key, value in (marks | {"job-index": str(index)}).items()}
            made = job(job_set, f"{meta['name']}-{each['name']}-{index}", each["template"], labels, labels | exclusive)
            made["spec"].setdefault("completionMode", "Indexed")
            jobs.append(made)
    return jobs


def train_job_set(train_job, runtime):
    made = child(
        train_job, "jobset.x-k8s.io/v1alpha2", "JobSet", train_job["metadata"]["name"], runtime["spec"]["template"]
    )
    size = train_job["spec"]["trainer"]["numNodes"]
    for each in made["spec"]["replicatedJobs"]:
        if each["name"] == "node":
            each["template"]["spec"] |= {"parallelism": size, "completions": size}
    return made


def group_pods(lws, group):
    """The leader, and then its workers. Their StatefulSets are only referred to."""
    meta, templates = lws["metadata"], lws["spec"]["leaderWorkerTemplate"]
    leader, pods = f"{meta['name']}-{group}", []
    for index in range(templates["size"]):
        parent = leader if index else meta["name"]
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": meta | {"name": parent, "uid": parent}}
        template = (not index and templates.get("leaderTemplate")) or templates["workerTemplate"]
        labels = {LWS + "name": meta["name"], LWS + "group-index": str(group), LWS + "worker-index": str(index)}
        name = f"{leader}-{index}" if index else leader
        pods.append(pod(owner, name, template, labels, {LWS + "size": str(templates["size"])}))
    return pods


def ray_cluster(ray_job):
    meta, template = ray_job["metadata"], {"spec": ray_job["spec"]["rayClusterSpec"]}
    name = f"{meta['name']}-x7k2p"
    return child(ray_job, "ray.io/v1", "RayCluster", name, template, meta.get("labels"), meta.get("annotations"))


def ray_pods(cluster):
    name, spec = cluster["metadata"]["name"], cluster["spec"]

    def labels(node_type, group):
        return {"ray.io/cluster": name, "ray.io/node-type": node_type, "ray.io/group": group}

    pods = [pod(cluster, f"{name}-head", spec["headGroupSpec"]["template"], labels("head", "headgroup"))]
    for each in spec["workerGroupSpecs"]:
        for replica in range(each["replicas"]):
            for host in range(hosts := each.get("numOfHosts", 1)):
                marks = labels("worker", each["groupName"]) | {"ray.io/worker-group-replica-index": str(replica)}
                marks |= {"ray.io/replica-host-index": str(host)} if hosts > 1 else {}
                pods.append(pod(cluster, f"{name}-{each['groupName']}-{replica}-{host}", each["template"], marks))
    return pods


def pytorch_pods(pytorch_job):
    name, pods = pytorch_job["metadata"]["name"], []
    for role, each in pytorch_job["spec"]["pytorchReplicaSpecs"].items():
        for index in range(each.get("replicas", 1)):
            marks = {"job-name": name, "replica-type": role.lower(), "replica-index": str(index)}
            labels = {KUBEFLOW + key: value for key, value in marks.items()}
            pods.append(pod(pytorch_job, f"{name}-{role.lower()}-{index}", each["template"], labels))
    return pods


def mpi_workers(mpi_job):
    name, workers = mpi_job["metadata"]["name"], mpi_job["spec"]["mpiReplicaSpecs"]["Worker"]
    labels = {KUBEFLOW + "job-name": name, KUBEFLOW + "job-role": "worker"}
    return [
        pod(mpi_job, f"{name}-worker-{index}", workers["template"], labels | {KUBEFLOW + "replica-index": str(index)})
        for index in range(workers["replicas"])
    ]


def mpi_launcher(mpi_job):
    name, launcher = mpi_job["metadata"]["name"], mpi_job["spec"]["mpiReplicaSpecs"]["Launcher"]
    labels = {KUBEFLOW + "job-name": name, KUBEFLOW + "job-role": "launcher"}
    return job(mpi_job, f"{name}-launcher", {"spec": {"template": launcher["template"]}}, labels)


def first_pods(create, *objects):
    """Those of the last object that are made before any of them runs. `create` stores an object, and returns it."""
    *others, owner = (create(each) for each in objects)
    name, spec = owner["metadata"]["name"], owner["spec"]
    match owner["kind"]:
        case "TrainJob":
            return first_pods(create, train_job_set(owner, others[0]))
        case "JobSet":
            names = [each["name"] for each in spec["replicatedJobs"] if not each.get("dependsOn")]
            in_order = spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
            indexes = [0] if EXCLUSIVE in owner["metadata"].get("annotations", {}) else None
            jobs = job_set_jobs(owner, names[:1] if in_order else names)
            return [each for made in jobs for each in job_pods(create(made), indexes)]
        case "LeaderWorkerSet":
            exclusive = LWS + "exclusive-topology" in owner["metadata"].get("annotations", {})
            return group_pods(owner, 0)[: 1 if exclusive or spec.get("startupPolicy") == "LeaderReady" else None]
        case "RayJob":
            return first_pods(create, ray_cluster(owner))
        case "RayCluster":
            return ray_pods(owner)
        case "PyTorchJob":
            return pytorch_pods(owner)
        case "MPIJob":
            waits = spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
            return mpi_workers(owner) + ([] if waits else job_pods(create(mpi_launcher(owner))))
        case "Job":
            return job_pods(owner)
        case "Deployment":
            replica_set = owner | {"kind": "ReplicaSet", "metadata": owner["metadata"] | {"name": f"{name}-5d8f"}}
            labels = {"pod-template-hash": "5d8f"}
            return [pod(replica_set, f"{name}-5d8f-{i}", spec["template"], labels) for i in range(spec["replicas"])]
    return [pod(owner, f"{name}-{index}", spec["template"]) for index in range(spec["replicas"])]
