"""A world whose PodGroups and Queues take the status that is written to them, and Volcano's configuration as text."""

from engine.world import World, amounts, gang, group, members
from pgsched.integrations.config import configure
from pgsched.integrations.installation import Installation
from pgsched.integrations.plugins import catalog
from pgsched.integrations.volcano.status import (
    CreateQueue,
    ReportGroup,
    ReportQueue,
    group_status,
    queue_status,
    with_group_status,
    with_queue_status,
)
from pgsched.model.groups import Group, QueueObject
from pgsched.model.objects import ConfigMap, PriorityClass
from pgsched.model.queue_specs import QueueSpec

HIGH = PriorityClass("high", 100)
ALL_ACTIONS = "enqueue, allocate, backfill, preempt, reclaim"


def conf(*tiers, actions=ALL_ACTIONS, more="", first=("priority", "gang", "conformance")):
    """Each tier is a list of plugins, as names or as YAML mappings. The `first` tier goes in front."""
    listed = [first, *tiers]
    text = f"actions: {actions}\n{more}\ntiers:\n" + "".join(
        f"- plugins: [{', '.join(each if each[0] == '{' else f'{{name: {each}}}' for each in tier)}]\n"
        for tier in listed
    )
    found = ConfigMap("", "pgsched", "volcano-scheduler-configmap", data={"volcano-scheduler.conf": text})
    config, (notice,) = configure(None, [found], Installation(), catalog())
    assert notice.reason == "ConfigLoaded", notice.note
    return config


def job(name, size, queue="", cpu=1, **fields):
    """A group that needs only one of its pods."""
    return gang(name, size, cpu, min_member=1, queue=queue, **fields)


def podless(name, cpu=0, queue="", min_member=1, gpus=0, **fields):
    return group(name, min_member, queue, min_resources=amounts(cpu, gpus=gpus), **fields)


def declared(name, size, queue="", cpu=1, gpus=0, **fields):
    """A gang whose minResources cover all its pods."""
    return [podless(name, cpu * size, queue, size, gpus * size, **fields), *members(name, size, cpu, gpus=gpus)]


class Cluster(World):
    def __init__(self, *records, config=None):
        super().__init__(*records, config=config)
        self.handlers |= {ReportGroup: self._group_status, ReportQueue: self._queue_status, CreateQueue: self._create}

    def then(self, *records):
        self.put(*records)
        return self.settle()

    def counts(self, *names):
        return [len(self.placements(f"{name}-")) for name in names]

    def status(self, name):
        return group_status(self.get(Group, f"default/{name}"))

    def queue_status(self, name):
        return queue_status(self.get(QueueObject, name))

    def phases(self, *names):
        return [self.status(name).phase for name in names]

    def _group_status(self, effect):
        if found := self.get(Group, f"{effect.target.namespace}/{effect.target.name}"):
            self.put(with_group_status(found, effect.status))

    def _queue_status(self, effect):
        if found := self.get(QueueObject, effect.target.name):
            self.put(with_queue_status(found, effect.status))

    def _create(self, effect):
        name = effect.target.name
        if not self.get(QueueObject, name):
            self.put(QueueObject(name, f"uid-{name}", QueueSpec("", object_name=name)))
