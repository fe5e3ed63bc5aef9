"""The engine's test world, fed with real manifests and a real queues.yaml through the dialects."""

import itertools
import json

from msgspec.structs import replace

from engine.world import START, World
from pgsched.integrations.config import configure
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.pods import decode_pod
from pgsched.integrations.plugins import catalog
from pgsched.integrations.yunikorn.calls import placeholder_pod
from pgsched.integrations.yunikorn.records import CreatePlaceholder
from pgsched.model.effects import FailPod, Notice
from pgsched.model.history import AppEnd, Transitions
from pgsched.model.objects import ConfigMap
from pgsched.model.pods import Pod
from pgsched.sandbox import objects as k

Y = "yunikorn.apache.org/"


def task_group(name, size, cpu=1, memory="64Mi", **more):
    return {"name": name, "minMember": size, "minResource": {"cpu": str(cpu), "memory": memory}, **more}


def manifest(name, cpu=1, *, app=None, queue=None, user=None, role=None, gang=None, options=None, **fields):
    """`user` is a name, then any groups. A pod with a gang belongs to its first group unless `role` says otherwise."""
    labels = {"applicationId": app or name, "queue": queue, **fields.pop("labels", {})}
    user, *groups = user.split() if user else [None]
    annotations = {
        Y + "user.info": user and json.dumps({"user": user, "groups": groups}),
        Y + "task-groups": gang and (gang if isinstance(gang, str) else json.dumps(gang)),
        Y + "task-group-name": role or (gang[0]["name"] if isinstance(gang, list) else None),
        Y + "schedulingPolicyParameters": options,
        **fields.pop("annotations", {}),
    }
    labels, annotations = ({key: text for key, text in each.items() if text} for each in (labels, annotations))
    return k.pod(name, cpu, labels=labels, annotations=annotations, **fields)


def record(found, uid=None, at=START):
    found["metadata"]["uid"] = uid or found["metadata"]["name"]
    decoded = decode_pod(("pgsched", "volcano", "yunikorn"), wire.encode(found))[1]
    return decoded and replace(decoded, created_at=at)


def pod(name, cpu=1, *, at=START, **fields):
    return record(manifest(name, cpu, **fields), at=at)


def pods(prefix, count, cpu=1, **fields):
    """Pods of one app, which is named after them unless `app` is given."""
    return [pod(f"{prefix}{i}", cpu, **{"app": prefix, **fields}) for i in range(count)]


def queues_yaml(queues, root="submitacl: '*'", partition=""):
    return f"partitions: [{{name: default, queues: [{{name: root, queues: [{queues}], {root}}}], {partition}}}]"


def configured(text=None, **keys):
    data = keys | ({"queues.yaml": text} if text else {})
    maps = [ConfigMap("", "pgsched", "yunikorn-configs", "uid", data)] if data else []
    config, _ = configure(None, maps, Installation(), catalog())
    assert not any(source.error for source in config.sources.values()), config.sources
    return config


class Site(World):
    def __init__(self, *records, queues=None, **more):
        super().__init__(*records, config=configured(queues and queues_yaml(queues, **more)))
        self.handlers[CreatePlaceholder] = self.create
        self.created = []
        self._uids = itertools.count()

    def create(self, effect):
        if all(each.name != effect.target.name for each in self.model.all(Pod).values()):
            self.created.append(effect.target.name)
            self.put(record(placeholder_pod(effect), f"uid-{next(self._uids)}", self.now))

    def reload(self, queues, **more):
        self.config = configured(queues and queues_yaml(queues, **more))
        return self.settle()

    def add(self, *records):
        self.put(*records)
        return self.settle()

    def placeholders(self):
        return [each for each in self.model.all(Pod).values() if each.name.startswith("tg-")]

    def queue_of(self, app_id, namespace="default"):
        return self.app(app_id, namespace).row.queue

    def failed(self):
        return {effect.target.name: effect.reason for effect in self.effects(FailPod)}

    def failure(self):
        return self.effects(FailPod)[-1].note

    def states(self, name, of="app"):
        """Every state that an app or a task has been in."""
        steps = [entry for entry in self.entries(Transitions) if (entry.of, entry.name) == (of, name)]
        return [state for state, _ in itertools.groupby(state for entry in steps for state in entry.states)]

    def ended(self):
        return {entry.app.id: entry.app.state for entry in self.entries(AppEnd)}

    def events(self, name):
        """The reasons of the events on an object, or their actions for a gang's."""
        notices = [each for each in self.effects(Notice) if each.target.name == name]
        return [each.action if each.reason == "GangScheduling" else each.reason for each in notices]
