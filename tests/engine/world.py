"""A cluster on a virtual clock, for testing the engine without a server.

    world = World(node("n0", cpu=4), *pods("p", 5)).settle()
    assert len(world.placements()) == 4 and world.wait("p4").code is Code.NO_NODE

A pod's UID is its name. The world fails the test if a binding overfills a node or a plugin raises.
"""

from msgspec.structs import replace

from pgsched.engine.cycle import Engine
from pgsched.integrations.plugins import registry
from pgsched.model.cluster import Model
from pgsched.model.config import DEFAULT_CONFIG, Rules
from pgsched.model.decisions import Stamp
from pgsched.model.effects import Bind, DeletePod, Evict, FailPod, Refusal
from pgsched.model.groups import Group, QueueObject
from pgsched.model.nodes import Node
from pgsched.model.pods import Member, Pod
from pgsched.model.queue_specs import QueueSpec
from pgsched.model.records import Changes
from pgsched.model.resources import total_of
from pgsched.model.tasks import Status

GPU = "nvidia.com/gpu"
GIB = 2**30
START = 1_000_000.0
RULES = {"plain": Rules(), "volcano": Rules(placement="object"), "yunikorn": Rules()}


def amounts(cpu=0, memory=0, gpus=0, **more):
    """CPU in cores and memory in GiB."""
    given = {"cpu": round(cpu * 1000), "memory": round(memory * GIB), GPU: gpus, **more}
    return {name: amount for name, amount in given.items() if amount}


def node(name, cpu=4, memory=64, gpus=0, slots=110, labels=None, **fields):
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return Node(name, amounts(cpu, memory, gpus, pods=slots), labels=labels, **fields)


def nodes(prefix, count, **fields):
    return [node(f"{prefix}{i}", **fields) for i in range(count)]


def pod(name, cpu=1, memory=0, gpus=0, *, namespace="default", app=None, member=None, foreign=False, **fields):
    """`member` holds fields of Member, and the other keywords are fields of Pod."""
    fields = {"created_at": START, **fields}
    if not foreign:
        fields |= {
            "app": f"{namespace}/{app or f'pod:{name}'}",
            "member": Member(**{"dialect": "plain", **(member or {})}),
        }
    return Pod(name, namespace, name, requests=amounts(cpu, memory, gpus, pods=1), **fields)


def pods(prefix, count, cpu=1, **fields):
    return [pod(f"{prefix}{i}", cpu, **fields) for i in range(count)]


def group(name, min_member=1, queue="", namespace="default", **fields):
    fields = {"created_at": START, "dialect": "volcano", "queue": queue, "min_member": min_member, **fields}
    return Group(f"{namespace}/{name}", f"uid-{name}", namespace, name, **fields)


def members(name, count, cpu=1, *, first=0, member=None, **fields):
    """Pods NAME-0, NAME-1, ... of a group."""
    member = {"dialect": "volcano", "needs_group": True, **(member or {})}
    return [pod(f"{name}-{i}", cpu, app=name, member=member, **fields) for i in range(first, first + count)]


def gang(name, size, cpu=1, *, min_member=None, queue="", priority_class="", **fields):
    """A group and its pods."""
    declared = group(
        name, min_member or size, queue, fields.get("namespace", "default"),
        priority_class=priority_class, created_at=fields.get("created_at", START),
    )  # fmt: skip
    return [declared, *members(name, size, cpu, **fields)]


def queue(name, parent="", **spec):
    return QueueObject(name, f"uid-{name}", QueueSpec("", object_name=name, **spec), parent)


def config(**fields):
    return replace(DEFAULT_CONFIG, **{"rules": RULES, **fields})


class World:
    def __init__(self, *records, config=None):
        self.now = START
        self.config = config or replace(DEFAULT_CONFIG, rules=RULES)
        self.rows = {}
        """What a database would hold."""
        self.outbox = {}
        self.sent = []
        self.history = []
        self.failures = None
        """Set it to a list to collect plugins' failures instead of raising them."""
        self.graceful = False
        """If set, evicted and deleted pods stay, terminating, until `remove` or `reap`."""
        self.handlers = {Bind: self._bind, Evict: self._terminate, DeletePod: self._terminate, FailPod: self._fail}
        """What the cluster does about each class of effect. Add or replace some."""
        self.cycles = 0
        self.due_at = None
        self.restart()
        self.put(*records)

    def restart(self):
        """Lose all memory, and load the model afresh from the rows."""
        self.model = Model()
        self.model.apply(Changes.of(self.rows.values()))
        self.engine = Engine(self.model, registry())
        self.session = self.engine.session

    def put(self, *records):
        self.rows |= {(type(record), record.key): record for record in records}
        self.model.apply(Changes.of(records))

    def drop(self, kind, *keys):
        for key in keys:
            del self.rows[kind, key]
        self.model.apply(Changes(drops=[(kind, key) for key in keys]))

    def get(self, kind, key):
        return self.rows.get((kind, key))

    def change(self, kind, key, **fields):
        self.put(replace(self.rows[kind, key], **fields))

    def remove(self, *pod_names):
        self.drop(Pod, *pod_names)

    def finish(self, *pod_names, phase="Succeeded"):
        for name in pod_names:
            self.change(Pod, name, phase=phase)

    def reap(self):
        """Let all terminating pods go."""
        self.remove(*[each.key for each in self.model.all(Pod).values() if each.gone_by is not None])

    def refuse(self, effect, answer="refused"):
        """For a handler: the API server turns the effect down for good."""
        self.put(Refusal(effect.key, type(effect).__name__, effect.target, answer, getattr(effect, "app", "")))

    def cycle(self):
        """One cycle. Its effects stay in `outbox`."""
        self.cycles += 1
        plan = self.engine.cycle(self.now, Stamp(self.cycles, 1), self.config)
        if self.failures is not None:
            self.failures += plan.failures
        elif plan.failures:
            raise plan.failures[0][1]
        self.rows |= {(type(record), record.key): record for record in plan.changes.puts}
        for record_id in plan.changes.drops:
            del self.rows[record_id]
        for key in plan.withdrawn:
            self.outbox.pop(key, None)
        self.outbox |= {effect.key: effect for effect in plan.effects}
        self.history += plan.history
        self.due_at = plan.due_at
        return plan

    def checked_victims(self, plan):
        """Asserts what holds for every plan under pgsched's and Volcano's rules. Returns each victim and who gains."""
        tasks, found = self.model.tasks, []
        for effect in plan.effects:
            if type(effect) is Bind:
                app = tasks[effect.target.uid].app
                assert app.lacks(*app.counting) is None, "a gang binds in part"
            elif type(effect) is Evict:
                victim = tasks[effect.target.uid]
                gainer = self.model.apps[victim.allocation.evicted_for]
                assert gainer.count(Status.HELD) and gainer.lacks_room() is None, "nobody gains"
                assert not victim.app.count(Status.HELD, Status.PLACED) or victim.app.surplus() >= 0, "a broken gang"
                found.append((victim, gainer))
        return found

    def deliver(self):
        effects, self.outbox = list(self.outbox.values()), {}
        self.sent += effects
        for effect in effects:
            if handler := self.handlers.get(type(effect)):
                handler(effect)

    def settle(self):
        """Run cycles and deliver their effects until nothing more happens at this time."""
        for _ in range(1000):
            self.cycle()
            self.deliver()
            if not self.model.unseen and (self.due_at is None or self.due_at > self.now):
                return self
        raise AssertionError("the engine never comes to rest")

    def wait_for(self, seconds):
        """Let time pass, with cycles only when the engine asked for one."""
        end = self.now + seconds
        self.settle()
        while self.due_at is not None and self.due_at <= end:
            self.now = self.due_at
            self.settle()
        self.now = end
        return self

    def placements(self, prefix=""):
        """The node of each pod that is bound and has not ended."""
        found = self.model.all(Pod).values()
        return {each.name: each.node for each in found if each.node and not each.ended and each.name.startswith(prefix)}

    def wait(self, pod_name):
        return self.model.tasks[pod_name].row.wait

    def app(self, app_id, namespace="default"):
        return self.model.apps.get(f"{namespace}/{app_id}")

    def effects(self, kind):
        return [effect for effect in self.sent if type(effect) is kind]

    def entries(self, kind):
        return [entry for entry in self.history if type(entry) is kind]

    def evicted(self):
        return sorted(effect.target.name for effect in self.effects(Evict))

    def _bind(self, effect):
        found = self.get(Pod, effect.target.uid)
        if found is None or found.gone_by is not None or found.node not in ("", effect.node):
            self.refuse(effect, "the pod is gone, going or bound elsewhere")
            return
        self.put(replace(found, node=effect.node, phase="Running", ready=True, started_at=self.now, version=""))
        if self.get(Node, effect.node):
            row = self.model.nodes.row_of[effect.node]
            host, there = self.model.nodes.facts[row], self.model.nodes.tasks[row].values()
            used = total_of(task.pod.requests for task in there if task.pod.node)
            for name in self.model.tasks[found.key].pod.requests:
                assert used[name] <= host.allocatable.get(name, 0), f"{effect.target.name} overfills {effect.node}"

    def _terminate(self, effect):
        if found := self.get(Pod, effect.target.uid):
            if self.graceful and found.node:
                self.put(replace(found, gone_by=found.gone_by or self.now + found.grace_s))
            else:
                self.remove(found.key)

    def _fail(self, effect):
        if (found := self.get(Pod, effect.target.uid)) and not found.node:
            self.finish(found.key, phase="Failed")
