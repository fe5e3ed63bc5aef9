"""The engine's test world, fed with manifests through the real decoders. An object's UID is its name."""

import itertools
import json

from msgspec.structs import replace

from engine.world import World
from pgsched.integrations import wording
from pgsched.integrations.installation import Installation
from pgsched.integrations.registry import watched
from pgsched.model.numa import DeleteNumaReport, NumaReport
from pgsched.model.records import Record
from pgsched.model.volumes import ClaimVolume, SelectNode, Volume, VolumeClaim
from volumes import manifests

_DECODERS = {each.name: each.decode for each in watched(Installation())}
_versions = map(str, itertools.count(1))


def record(manifest):
    kind, metadata, name = manifest["kind"].lower(), manifest["metadata"], manifest["metadata"]["name"]
    plural = kind[:-1] + "ies" if kind.endswith("y") else kind + ("es" if kind.endswith("s") else "s")
    metadata = {"uid": f"of-{name}" if kind == "numatopology" else name, "resourceVersion": next(_versions), **metadata}
    return _DECODERS[plural](json.dumps(manifest | {"metadata": metadata}).encode())[1]


class StorageWorld(World):
    """Its API server honours the version that a write names. Claims are bound only by `bind_claims` and `provision`."""

    def __init__(self, *objects, config=None):
        super().__init__(*objects, config=config)
        self.handlers |= {
            ClaimVolume: lambda e: self._write(
                Volume, e.target.name, e, claim=f"default/{e.claim.name}", claim_uid=e.claim.uid, version=""
            ),
            SelectNode: lambda e: self._write(VolumeClaim, f"default/{e.target.name}", e, selected_node=e.node),
            DeleteNumaReport: lambda e: self.drop(NumaReport, e.target.name),
        }

    def put(self, *objects):
        super().put(*filter(None, (each if isinstance(each, Record) else record(each) for each in objects)))
        return self

    def change_claim(self, name, **fields):
        self.change(VolumeClaim, f"default/{name}", **{"version": next(_versions), **fields})
        return self.settle()

    def bind_claims(self):
        """Do what the volume controller would."""
        for volume in list(self.model.all(Volume).values()):
            if volume.claim_uid and (claim := self.get(VolumeClaim, volume.claim)) and not claim.bound:
                self.put(replace(claim, volume=volume.key, bound=True, selected_node="", version=""))
        return self.settle()

    def provision(self, name, **fields):
        self.put(replace(record(manifests.volume(f"for-{name}", claim=name, **fields)), claim_uid=name, version=""))
        return self.bind_claims()

    def holds(self):
        return {uid: task.allocation.node for uid, task in self.model.held.items()}

    def selected(self, name):
        return self.get(VolumeClaim, f"default/{name}").selected_node

    def claimed(self):
        """The volume that points at each claim."""
        return {each.claim_uid: each.key for each in self.model.all(Volume).values() if each.claim_uid}

    def message(self, pod):
        return wording.sentence(self.wait(pod))

    def refusals(self, pod):
        """Why each node is ruled out for a pod that waits, or nothing where it fits."""
        task, nodes = self.model.tasks[pod], self.model.nodes
        rulings = self.session.fit.rulings(task)
        rows = sorted((name, row) for name, row in nodes.row_of.items())
        return [next((each.cause for each in rulings if each.excluded[row]), "") for _, row in rows]

    def tries(self, *objects):
        """Put these, and return the pods that are tried again for it."""
        tried, hooks = set(), self.session.hooks
        ask = hooks.pre_predicate
        hooks.pre_predicate = lambda task: tried.add(task.uid) or ask(task)
        self.put(*objects).settle()
        del hooks.pre_predicate
        return tried

    def _write(self, kind, key, effect, **fields):
        found = self.get(kind, key)
        if found and found.version == effect.version:
            self.change(kind, key, **{"version": next(_versions), **fields})
