"""Asks the real kube-scheduler and pgsched whether random pods fit on given nodes.

Each question comes with its own running pods, label key and port, so all can be asked at once.
"""

import random

from pgsched.sandbox import objects as k
from support import eventually

NODES, QUESTIONS = 6, 80
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def fleet():
    zones = ["a", "a", "b", "b", "c", None]
    specs = {1: {"taints": [{"key": "t", "value": "v", "effect": "NoSchedule"}]}, 3: {"unschedulable": True}}
    for i, zone in enumerate(zones):
        node = k.node(f"n{i}", pods=500, labels={"rank": str(i)} | ({k.ZONE: zone} if zone else {}), **specs.get(i, {}))
        node["status"]["allocatable"] = node["status"]["allocatable"] | {f"example.com/n{i}": "500"}
        yield node


def question(number, scheduler):
    """A pod that only one node has the resources for, and the pods around it. The same for either scheduler."""
    dice, name = random.Random(number), f"{scheduler}-{number}"

    def labels():
        return {name: dice.choice("xy")}

    def term():
        scope = dice.choice([{}, {}, {"namespaceSelector": {}}, {"namespaces": ["kube-public"]}])
        return {"topologyKey": dice.choice([k.HOST, k.ZONE]), "labelSelector": {"matchLabels": labels()}} | scope

    def pod(pod_name, **spec):
        made = k.pod(pod_name, 0, 0, labels=labels(), **spec)
        if dice.random() < 0.3:
            port = {"containerPort": 80, "hostPort": 2000 + 2 * number + (scheduler == "kube")}
            port |= dice.choice([{}, {}, {"protocol": "UDP"}, {"hostIP": "127.0.0.1"}])
            made["spec"]["containers"][0]["ports"] = [port]
        if dice.random() < 0.15:
            made["spec"].setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: [term()]}
        return made

    spec = {"schedulerName": scheduler, "affinity": {}}
    if dice.random() < 0.7:
        spec["tolerations"] = [
            dice.choice([{"operator": "Exists"}, {"operator": "Exists"}, {"key": "t", "value": "v"}])
        ]
    if dice.random() < 0.2:
        rule = {"key": "rank", "operator": dice.choice(["Gt", "Lt", "NotIn"]), "values": [dice.choice("14")]}
        spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}}
    if dice.random() < 0.3:
        spec["affinity"]["podAffinity"] = {REQUIRED: [term() for _ in range(dice.randint(1, 2))]}
    if dice.random() < 0.4:
        (rule,) = k.even_spread(labels(), dice.choice([k.HOST, k.ZONE]))
        more = dice.choice([{}, {"minDomains": 4}, {"nodeTaintsPolicy": "Honor"}, {"nodeAffinityPolicy": "Ignore"}])
        spec["topologySpreadConstraints"] = [rule | more]
    asked, aim = pod(name, **spec), {f"example.com/n{dice.randrange(NODES)}": "1"}
    asked["spec"]["containers"][0]["resources"] = {"requests": aim, "limits": aim}
    namespaces = ["default", "default", "default", "kube-public"]
    return asked, *[
        pod(f"by-{name}-{i}", namespace=namespace, nodeName=f"n{dice.randrange(NODES)}", schedulerName="other")
        for i, namespace in enumerate(namespaces)
    ]


def test_both_schedulers_give_the_same_answers(cluster, scheduler, kube_scheduler):
    def answers(name):
        pods = {
            pod["metadata"]["name"]: pod for pod in cluster.list("Pod", "default", fields=f"spec.schedulerName={name}")
        }
        asked = [pods[f"{name}-{number}"] for number in range(QUESTIONS)]
        return all(pod["status"].get("conditions") for pod in asked) and ["nodeName" in pod["spec"] for pod in asked]

    with cluster.kubelet.paused():
        cluster.create(*fleet())
        cluster.create(*[pod for i in range(QUESTIONS) for name in ("kube", "pgsched") for pod in question(i, name)])
        scheduler()
        kube_scheduler("kube")
        expected = eventually(lambda: answers("kube"), "kube-scheduler has answered", 90)
        assert eventually(lambda: answers("pgsched"), "pgsched has answered", 90) == expected
    assert QUESTIONS / 4 < sum(expected) < QUESTIONS * 3 / 4
