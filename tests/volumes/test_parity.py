"""Random questions about volumes, put to kube-scheduler and to pgsched. `VOLUME_PARITY=SEED:COUNT` asks others.

Each question has its own node, classes, drivers and volumes, so all are asked at once. It leaves out the differences
that docs/volumes.md names.
"""

import os
import random
from collections import Counter

from pgsched.sandbox import objects as k
from pgsched.sandbox.client import concurrently
from support import eventually
from volumes import manifests as m

SEED, COUNT = map(int, os.environ.get("VOLUME_PARITY", "1:40").split(":"))
SCHEDULERS = {"k": "default-scheduler", "p": "pgsched"}
REGION, BETA_ZONE = "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone"
# A refusal for none of these reasons would be no answer to the question.
REASONS = (
    "PersistentVolume's node affinity", "available volume zone", "available persistent volumes", "enough free storage",
    "max volume count", "no available disk", "ReadWriteOncePod", "is being deleted", "non-existent", "is not owner",
    "unbound immediate", "not found",
)  # fmt: skip


class Question:
    def __init__(self, name, dice, scheduler):
        self.name, self.dice, self.serial = name, dice, iter(range(1000))
        self.sizes = dice.sample(range(1, 40), 39)
        self.drivers = [f"{name}-{i}.example.com" for i in range(2)]
        self.objects, self.doomed, self.unbound, self.owned = [], [], [], []
        self.add_node()
        self.classes = [self.add_class() for _ in range(2)]
        shared = [self.add_bound() if self.chance(0.7) else self.add_unbound() for _ in range(dice.randrange(3))]
        self.unbound.clear()
        self.objects.append(m.mounting(self.fresh(), *shared, sources=self.disks(), nodeName=name, schedulerName="x"))
        for each in shared:
            if self.chance(0.3):
                self.attach(f"{each}-v")
        if self.chance(0.2):
            self.attach(f"{self.add_bound()}-v")
        claims = [self.pick_claim(shared) for _ in range(dice.choice([1, 1, 2, 2, 3]))]
        sources = self.disks() + self.ephemeral()
        if self.chance(0.08):
            claims += [self.add_unbound(), self.add_unbound(node=dice.choice([name, name, "elsewhere"]))]
            self.unbound.pop()  # Nothing is written to a claim that has its node.
        self.pod = m.mounting(name, *claims, sources=sources, schedulerName=scheduler, nodeSelector={k.HOST: name})

    def chance(self, probability):
        return self.dice.random() < probability

    def fresh(self):
        return f"{self.name}-{next(self.serial)}"

    def zones(self):
        return self.dice.sample("xyz", self.dice.choice([1, 2, 2, 3]))

    def attach(self, volume):
        for each in list(self.objects):
            if each["metadata"]["name"] == volume and (csi := each["spec"].get("csi")):
                self.objects.append(m.attachment(volume, self.name, csi["driver"]))

    def add_node(self):
        odds = ((k.ZONE, self.dice.choice("xyz"), 0.85), (REGION, "r", 0.5), (BETA_ZONE, "x", 0.1))
        limits = m.csi_node(self.name, None)
        limits["spec"]["drivers"] = [
            m.csi_node(self.name, self.dice.choice([None, 0, 1, 1, 2, 2, 3, 4]), driver)["spec"]["drivers"][0]
            for driver in (*self.drivers, "ebs.csi.aws.com")
            if self.chance(0.7)
        ]
        m.with_metadata(limits, annotations={"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"})
        labels = {key: value for key, value, probability in odds if self.chance(probability)}
        self.objects += [k.node(self.name, labels=labels), limits]
        self.objects += [m.csi_driver(each, self.chance(0.7)) for each in self.drivers if self.chance(0.6)]

    def add_class(self):
        name, dice = self.fresh(), self.dice
        provisioner = dice.choice([*self.drivers, m.NO_PROVISIONER])
        mode = "Immediate" if self.chance(0.04) else "WaitForFirstConsumer"
        if self.chance(0.98):
            zones = self.zones() if self.chance(0.4) else ()
            self.objects.append(m.storage_class(name, provisioner, mode=mode, zones=zones))
        for _ in range(dice.randrange(4)):
            fields = dice.choice([{}, {"maximumVolumeSize": f"{dice.randrange(30)}Gi"}])
            fields |= dice.choice([{}, {"nodeTopology": {}}, {"nodeTopology": {}}, {"zone": dice.choice("xyz")}])
            self.objects.append(m.capacity(self.fresh(), dice.randrange(40), of=name, **fields))
        for _ in range(dice.randrange(5)):
            free = self.volume(self.fresh(), name, modes=dice.choice([[m.RWO], [m.RWO, m.RWX]]))
            gold = {"volumeAttributesClassName": "gold"} if "csi" in free["spec"] else {}
            free["spec"] |= dice.choice([{}] * 8 + [{"volumeMode": "Block"}, gold])
            free["metadata"]["labels"]["tier"] = dice.choice("01")
            free["status"]["phase"] = dice.choice(["Available"] * 9 + ["Failed"])
            self.doomed += [free] * self.chance(0.05)
        return name

    def volume(self, name, of, **fields):
        dice = self.dice
        source = {"csi": {"driver": dice.choice(self.drivers), "volumeHandle": name}}
        place = dice.choice(
            [source] * 3 + [source | {"zones": self.zones()}] * 3 + [{"node": self.name}] * 2 + [{"node": "x"}]
        )
        self.objects.append(made := m.volume(name, self.sizes.pop(), of=of, **place, **fields))
        if self.chance(0.03):
            by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["elsewhere"]}]}
            made["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [by_name]}}
        if self.chance(0.25):
            key = dice.choice([k.ZONE, k.ZONE, BETA_ZONE, REGION])
            made["metadata"]["labels"][key] = "r" if key == REGION else "__".join(self.zones())
        return made

    def add_bound(self, name=None):
        name, of = name or self.fresh(), self.dice.choice(self.classes)
        modes = [self.dice.choice([m.RWO, m.RWO, m.RWX, m.RWOP])]
        if self.chance(0.08):
            disk = {"awsElasticBlockStore": {"volumeID": f"vol-{next(self.serial)}"}}
            self.objects.append(m.volume(f"{name}-v", of=of, claim=name, csi=None, **disk))
        elif self.chance(0.98):
            self.volume(f"{name}-v", of, claim=name)
        self.objects.append(made := m.claim(name, of=of, modes=modes, volume=f"{name}-v"))
        made |= {"status": {"phase": "Lost"}} if self.chance(0.02) else {}
        self.doomed += [made] * self.chance(0.02)
        return name

    def add_unbound(self, **fields):
        name, dice, of = self.fresh(), self.dice, self.dice.choice(self.classes)
        wishes = {"volumeMode": "Block"}, {"selector": {"matchLabels": {"tier": "1"}}}, {"modes": [m.RWX]}
        fields |= dice.choice([{}] * 7 + [*wishes, {"volumeAttributesClassName": "gold"}])
        self.objects.append(m.claim(name, dice.randrange(1, 25), of=of, **fields))
        if self.chance(0.12):
            self.volume(self.fresh(), of, claim=name)
        self.unbound.append(name)
        return name

    def pick_claim(self, shared):
        in_use = [each["metadata"]["name"] for each in self.objects if each.get("spec", {}).get("volumeName")]
        if (in_use := [name for name in in_use if name in shared]) and self.chance(0.25):
            return self.dice.choice(in_use)
        return "missing" if self.chance(0.01) else self.add_bound() if self.chance(0.45) else self.add_unbound()

    def disks(self):
        fields = {"readOnly": self.chance(0.5)}
        iscsi = {"iscsi": {"iqn": "iqn.2001-04.com.example:d", "targetPortal": "p", "lun": 0, **fields}}
        rbd = {"rbd": {"monitors": self.dice.sample("abc", 2), "image": self.dice.choice("ij"), **fields}}
        ebs = {"awsElasticBlockStore": {"volumeID": f"vol-a{self.dice.randrange(2)}", **fields}}
        return [self.dice.choice([iscsi, rbd, ebs])] if self.chance(0.35) else []

    def ephemeral(self):
        if not self.chance(0.1):
            return []
        self.add_bound(f"{self.name}-e")
        for each in self.objects:
            if each["metadata"]["name"] == f"{self.name}-e-v":
                each["metadata"]["labels"] = {}
        self.owned = [f"{self.name}-e"] * self.chance(0.7)
        return [{"name": "e", "ephemeral": {"volumeClaimTemplate": {"spec": m.claim("e")["spec"]}}}]


def set_up(cluster, questions):
    def patch(obj):
        cluster.patch(obj["kind"], obj["metadata"]["name"], {"status": obj["status"]}, status=True)

    objects = [each for question in questions for each in question.objects]
    cluster.create(*objects)
    concurrently(patch, [each for each in objects if each["kind"].startswith("Persistent") and "status" in each])
    for question, pod in zip(questions, cluster.create(*(each.pod for each in questions)), strict=True):
        owner = {"apiVersion": "v1", "kind": "Pod", "name": question.name, "uid": pod["metadata"]["uid"]}
        for name in question.owned:
            patched = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
            cluster.patch("PersistentVolumeClaim", name, patched)
        for each in question.doomed:  # Their finalizers keep them terminating.
            cluster.delete(each["kind"], each["metadata"]["name"])


def answers(cluster, questions):
    """By name: a verdict, and the volume that each claim got or the reasons. Those not given yet are missing."""
    pods = {each["metadata"]["name"]: each for each in cluster.list("Pod")}
    got = {
        each["metadata"]["name"]: "new"
        for each in cluster.list("PersistentVolumeClaim")
        if m.SELECTED_NODE in each["metadata"].get("annotations", {})
    }
    for each in cluster.list("PersistentVolume"):
        if "uid" in (ref := each["spec"].get("claimRef", {})):
            got[ref["name"]] = each["metadata"]["name"].rpartition("-")[2]
    found = {}
    for question in questions:
        pod = pods[question.name]
        condition = next(iter(pod["status"].get("conditions", [])), {})
        if pod["spec"].get("nodeName"):
            found[question.name] = "bound", ()
        elif question.unbound and all(name in got for name in question.unbound):
            found[question.name] = "binding", [got[name] for name in question.unbound]
        elif condition.get("reason") in ("Unschedulable", "SchedulerError"):
            found[question.name] = "refused", condition["message"]
    return found


def compare(cluster, start_schedulers, seed, count, timeout_s=120):
    """How often pgsched gave each answer, and the questions on which the two differ."""
    questions = [
        Question(f"{side}{i}", random.Random(f"{seed}/{i}"), name)
        for side, name in SCHEDULERS.items()
        for i in range(count)
    ]
    set_up(cluster, questions)
    start_schedulers()
    eventually(lambda: len(answers(cluster, questions)), "every question is answered", timeout_s, equals=2 * count)
    found, tally, differences = answers(cluster, questions), Counter(), {}
    for i in range(count):
        theirs, ours = found[f"k{i}"], found[f"p{i}"]
        reason = next((each for each in REASONS if each in ours[1]), None) if ours[0] == "refused" else None
        tally[reason or ours[0]] += 1
        if theirs != ours and not (reason and theirs[0] == "refused"):
            differences[i] = theirs, ours
    return tally, differences


def test_pgsched_answers_as_kube_scheduler_does(cluster, scheduler, kube_scheduler):
    tally, differences = compare(cluster, lambda: (kube_scheduler(), scheduler()), SEED, COUNT)
    print(dict(tally))
    assert differences == {}
    assert tally["bound"] and tally["binding"] and len(tally) > 6, "the questions are too alike"
