"""Objects that the API server takes and that no well-behaved tenant would make."""

import json
import string

import msgspec

from pgsched.sandbox import objects as k
from yunikorn.builders import Y, task_group

TENANT = "tenant"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_ALPHABETS = (string.ascii_letters, [chr(0x1F400 + n) for n in range(200)], "a./\\'\"%{}<>\x1b\0 \n")


def word(rng, length):
    """It does not compress, so an index gets all of it."""
    return rng.randbytes(length).hex()[:length]


def text(rng, length):
    return "x" + "".join(rng.choices(rng.choice(_ALPHABETS), k=length - 2)) + "x"


def long_key(rng):
    return f"{word(rng, 63)}.{word(rng, 63)}.{word(rng, 63)}/{word(rng, 63)}"


def annotated(key, value):
    return {"annotations": {key: value}}


def user_info(user="u", groups=()):
    return annotated(Y + "user.info", json.dumps({"user": user, "groups": list(groups)}))


def gang(*groups):
    declared = groups[0] if isinstance(groups[0], str) else json.dumps(groups)
    return {"annotations": {Y + "task-groups": declared, Y + "task-group-name": "w"}}


def asking(amounts):
    container = k.container(cpu="10m")
    container["resources"]["limits"] |= amounts
    container["resources"]["requests"] |= amounts
    return {"containers": [container]}


def absent(rng, count):
    return [{"key": word(rng, 12), "operator": "DoesNotExist"} for _ in range(count)]


def node_affinity(*terms):
    listed = [{"matchExpressions": term} for term in terms]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": listed}}}}


def pod_term(rng, count=1):
    return {"topologyKey": k.HOST, "labelSelector": {"matchExpressions": absent(rng, count)}}


def rbd(rng, monitors, image_length):
    disk = {"monitors": [f"m{n}" for n in range(monitors)], "image": word(rng, image_length)}
    return {"volumes": [{"name": "v", "rbd": disk}]}


def claims(names):
    return {"volumes": [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": c}} for n, c in enumerate(names)]}


def nested(levels):
    return '{"f:a":' * levels + "{}" + "}" * levels


def deep_managed_fields():
    entry = {"manager": "m", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    return {"managedFields": [entry | {"fieldsV1": msgspec.Raw(nested(5000).encode())}]}


def owner(name="o", uid="u", kind="Job"):
    return {"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": name, "uid": uid, "controller": True}]}


def many_containers(rng):
    sidecar = k.container("side", "1m", restartPolicy="Always")
    sidecar["resources"] = asking({f"a.io/{word(rng, 8)}": "1" for _ in range(2000)})["containers"][0]["resources"]
    return {"initContainers": [sidecar, *({"name": f"c{n}", "image": "i"} for n in range(2000))]}


def raw_toleration(seconds):
    return gang(
        json.dumps([task_group("w", 1, "1m", tolerations=[{"tolerationSeconds": 0}])]).replace("0}", seconds + "}")
    )


PAST_A_LIMIT = {
    "user": ("user's name is 3,000, and the limit is 512", lambda rng: user_info(text(rng, 3000))),
    "groups": ("groups is 9,000, and the limit is 1,000", lambda rng: user_info(groups=map(str, range(9000)))),
    "group": ("group's name is 9,000, and the limit is 512", lambda rng: user_info(groups=[text(rng, 9000)])),
    "app id": ("app-id is longer than 253", lambda rng: annotated(Y + "app-id", text(rng, 9000))),
    "queue": ("the limit is 2,200", lambda rng: annotated(Y + "queue", text(rng, 9000))),
    "volcano queue": ("the limit is 2,200", lambda rng: annotated("scheduling.volcano.sh/queue-name", text(rng, 9000))),
    "pod group": ("the limit is 320", lambda rng: annotated(k.GROUP_NAME, text(rng, 9000))),
    "role": ("the limit is 253", lambda rng: annotated(Y + "task-group-name", text(rng, 9000))),
    "owner": ("the limit is 320", lambda rng: {"metadata": owner(text(rng, 9000))}),
    "owner's uid": ("the limit is 262,144", lambda rng: {"metadata": owner(uid=word(rng, 300_000), kind="Pod")}),
    "resources": ("is 62, and the limit is 32", lambda rng: asking({long_key(rng): "1" for _ in range(60)})),
    "containers": ("the limit is 32", many_containers),
    "gang": (
        "the limit is 16,777,216",
        lambda rng: gang(task_group("w", 10_000, "1m", annotations={"note": word(rng, 15_000)})),
    ),
    "gang's resources": (
        "the limit is 32",
        lambda rng: gang(task_group("w", 2) | {"minResource": {f"a.io/r{n}": 1 for n in range(5000)}}),
    ),
    "gang's nesting": ("16 levels", lambda rng: raw_toleration(nested(5000))),
    "gang's integer": ("64-bit", lambda rng: raw_toleration("1" + "0" * 30)),
    "gang's float": ("64-bit", lambda rng: raw_toleration("1e300")),
    "selector in each term": (
        "the limit is 1,000",
        lambda rng: {"nodeSelector": {word(rng, 9): "v" for _ in range(900)}} | node_affinity(*[absent(rng, 1)] * 900),
    ),
    "values": (
        "the limit is 131,072",
        lambda rng: node_affinity([{"key": "a", "operator": "NotIn", "values": [word(rng, 60) for _ in range(4000)]}]),
    ),
    "tolerations": (
        "the limit is 1,000",
        lambda rng: {"tolerations": [{"key": word(rng, 9), "operator": "Exists"} for _ in range(2000)]},
    ),
    "preferences": (
        "the limit is 1,000",
        lambda rng: {"affinity": {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": pod_term(rng, 1500)}]}}},
    ),
    "ports": (
        "ports is 3,000, and the limit is 1,000",
        lambda rng: {
            "containers": [k.container(cpu="10m", ports=[{"containerPort": n, "hostPort": n} for n in range(1, 3001)])]
        },
    ),
    "claims": ("claims is 2,000, and the limit is 1,000", lambda rng: claims(word(rng, 9) for _ in range(2000))),
    "claim's name": ("the limit is 262,144", lambda rng: claims([word(rng, 300_000)])),
    "monitors": ("the limit is 1,000", lambda rng: rbd(rng, 20_000, 200_000)),
    "image": ("the limit is 262,144", lambda rng: {"containers": [k.container(cpu="10m", image=word(rng, 300_000))]}),
    "labels": ("the limit is 262,144", lambda rng: {"labels": {long_key(rng): "" for _ in range(1100)}}),
}  # fmt: skip
"""A part of the reason, and a function that gives the pod's fields."""

WITHIN_LIMITS = {
    "user": lambda rng: user_info(text(rng, 512), (text(rng, 9) for _ in range(1000))),
    "app id": lambda rng: annotated(Y + "app-id", text(rng, 253)),
    "owner": lambda rng: {"metadata": owner(text(rng, 316))},
    "surrogates": lambda rng: annotated(Y + "user.info", r'{"user": "a\ud800b\u0000", "groups": ["\udc00"]}'),
    "deep user": lambda rng: annotated(Y + "user.info", nested(5000)),
    "managed fields": lambda rng: {"metadata": deep_managed_fields()},
    "resources": lambda rng: asking({long_key(rng): "1" for _ in range(30)}),
    "quantities": lambda rng: asking({rng.choice(["cpu", "memory", k.GPU]): rng.choice(["9e15", "1e18", "8E"])}),
    "priority": lambda rng: {"priorityClassName": "lowest"},
    "task priority": lambda rng: {
        "annotations": {"scheduling.volcano.sh/queue-name": "default", "volcano.sh/task-priority": "9" * 5000}
    },
    "deadlines": lambda rng: {
        "activeDeadlineSeconds": 2**31 - 1,
        "terminationGracePeriodSeconds": 2**63 - 1,
        "annotations": {"pgsched.io/run-time": "2562047h", "volcano.sh/cooldown-time": "2562047h"},
    },
    "gang's timeout": lambda rng: {
        "annotations": gang(task_group("w", 2, "10m"))["annotations"]
        | {Y + "schedulingPolicyParameters": "placeholderTimeoutInSeconds=9999999999"}
    },
    "gang's amounts": lambda rng: gang(task_group("w", 3, "1e200")),
    "gang's size": lambda rng: gang(task_group("w", 2**31 - 1)),
    "selector": lambda rng: node_affinity(absent(rng, 990)),
    "skew": lambda rng: {
        "topologySpreadConstraints": [k.even_spread({}, k.HOST)[0] | {"maxSkew": 2**31 - 1, "minDomains": 2**31 - 1}]
    },
    "claim": lambda rng: claims([rng.choice(["picky", "classy", word(rng, 9000)])]),
    "pod group": lambda rng: annotated(k.GROUP_NAME, rng.choice(["vast", "many-resources", "many-roles", "long-role"])),
}  # fmt: skip


def odd_pod(name, *parts, **spec):
    """A pod of the tenant's with the fields of all the parts."""
    annotations, metadata = {}, {}
    for part in map(dict, parts):
        annotations |= part.pop("annotations", {})
        metadata |= part.pop("metadata", {})
        spec |= part
    pod = k.pod(name, "10m", namespace=TENANT, annotations=annotations, **spec)
    pod["metadata"] |= metadata
    return pod


def other_objects(rng):
    """Those that the pods refer to, and others of the kinds that a tenant can make."""

    def group(name, size=1, queue="default", **spec):
        return k.pod_group(name, size, queue, namespace=TENANT, **spec)

    def claim(name, annotations, **spec):
        spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Ei"}}}
        made = k.manifest("v1", "PersistentVolumeClaim", name, TENANT, spec=spec)
        made["metadata"]["annotations"] = annotations
        return made

    selector = {"matchExpressions": absent(rng, 5000)}
    return [
        k.priority_class("lowest", -(2**31)),
        group("vast", 2**31 - 1, minResources={"cpu": "1e200", "memory": 2**63 - 1}),
        group("many-resources", minResources={long_key(rng): "1" for _ in range(1000)}),
        group("many-roles", minTaskMember={word(rng, 20): 2**31 - 1 for _ in range(5000)}),
        group("long-role", minTaskMember={text(rng, 100_000): 1}),
        claim("picky", {}, selector=selector),
        claim("classy", {"volume.beta.kubernetes.io/storage-class": text(rng, 50_000)}),
        k.manifest("policy/v1", "PodDisruptionBudget", "picky", TENANT, spec={"selector": selector, "minAvailable": 1}),
        *(k.daemon_set(odd_pod(name, PAST_A_LIMIT[name][1](rng))) for name in ("resources", "values")),
    ]
