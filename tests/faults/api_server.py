"""The truth: Kubernetes' objects as JSON, their events, and the requests that pgsched makes of them."""

import itertools
import time
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import parse_qs

from msgspec import json

from faults.clock import timestamp
from pgsched.model.api import JSON_PATCH, STRATEGIC_PATCH, Response

PGSCHED = "pgsched"
_PLURALS = {"PriorityClass": "priorityclasses", "DeviceClass": "deviceclasses"}


class Event(NamedTuple):
    version: int
    due: float
    """When watches show it."""
    line: bytes


class Collection:
    def __init__(self):
        self.objects, self.events, self.watches = {}, [], {}
        self.stale_until = 0.0
        self.compacted = 0

    def first_after(self, version):
        return bisect_right(self.events, version, key=lambda event: event.version)


def key_of(obj):
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def name_of(obj):
    return obj["metadata"]["name"]


def uid_of(obj):
    return obj["metadata"]["uid"]


def node_of(pod):
    return pod["spec"].get("nodeName", "")


def has_ended(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_leaving(obj):
    return "deletionTimestamp" in obj["metadata"]


def merged(old, patch, strategic=False):
    """A new object. No stored one is ever changed."""
    if not isinstance(patch, dict):
        return patch
    new = dict(old) if isinstance(old, dict) else {}
    for field, value in patch.items():
        if value is None:
            new.pop(field, None)
        elif strategic and field == "conditions":
            new[field] = list({each["type"]: each for each in (*new.get(field, ()), *value)}.values())
        elif strategic and field == "finalizers":
            new[field] = list(dict.fromkeys((*new.get(field, ()), *value)))
        else:
            new[field] = merged(new.get(field), value, strategic)
    return new


def status(code, message=""):
    return Response(code, json.encode({"message": message}))


class ApiServer:
    def __init__(self, random):
        self._random = random
        self.collections = defaultdict(Collection)
        self.version = 0
        self._uids = itertools.count(1)
        self.listeners = []
        """Each is told the collection, the object before and after (or None), and who changed it."""

    def all(self, plural):
        return list(self.collections[plural].objects.values())

    def get(self, plural, namespace, name):
        return self.collections[plural].objects.get((namespace, name))

    def current(self, plural, obj):
        """The object as it is now, unless it has gone."""
        found = self.collections[plural].objects.get(key_of(obj))
        return found if found and uid_of(found) == uid_of(obj) else None

    def create(self, obj, by):
        plural = _PLURALS.get(obj["kind"], obj["kind"].lower() + "s")
        uid = f"{name_of(obj)}.{next(self._uids)}"
        obj = merged(obj, {"metadata": {"uid": uid, "creationTimestamp": timestamp(), "generation": 1}})
        if plural == "pods":
            its_class = self.get("priorityclasses", "", obj["spec"].get("priorityClassName"))
            obj = merged(obj, {"spec": {"priority": its_class and its_class["value"]}, "status": {"phase": "Pending"}})
        return self._write(plural, None, obj, by)

    def patch(self, plural, obj, patch, by, strategic=True):
        if old := self.current(plural, obj):
            new = merged(old, patch, strategic)
            if plural != "pods" and is_leaving(new) and not new["metadata"].get("finalizers"):
                return self._write(plural, old, new, by, is_gone=True)
            return old if new == old else self._write(plural, old, new, by)
        return None

    def delete(self, plural, obj, by, at_once=False):
        if not (old := self.current(plural, obj)):
            return
        grace_s = 0
        if plural == "pods" and node_of(old) and not (at_once or has_ended(old)):
            grace_s = old["spec"]["terminationGracePeriodSeconds"]
        stays = grace_s or old["metadata"].get("finalizers")
        if not (stays and is_leaving(old)):
            marks = {"deletionTimestamp": timestamp(grace_s), "deletionGracePeriodSeconds": grace_s}
            self._write(plural, old, merged(old, {"metadata": marks}), by, is_gone=not stays)

    def bind(self, pod, node, by):
        scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp()}
        self.patch("pods", pod, {"spec": {"nodeName": node}, "status": {"conditions": [scheduled]}}, by)

    def _write(self, plural, old, new, by, is_gone=False):
        self.version += 1
        collection, new = self.collections[plural], merged(new, {"metadata": {"resourceVersion": str(self.version)}})
        if is_gone:
            del collection.objects[key_of(new)]
        else:
            collection.objects[key_of(new)] = new
        kind = "DELETED" if is_gone else "MODIFIED" if old else "ADDED"
        due = max(time.monotonic() + self._random.uniform(0.001, 0.05), collection.stale_until)
        collection.events.append(Event(self.version, due, json.encode({"type": kind, "object": new}) + b"\n"))
        for watch in collection.watches:
            watch.wake()
        for listener in self.listeners:
            listener(plural, old, None if is_gone else new, by)
        return new

    def answer(self, request):
        address, _, query = request.path.partition("?")
        parts = address.split("/")[3 if address.startswith("/api/") else 4 :]
        namespace = parts[1] if parts[0] == "namespaces" and parts[2:] else ""
        plural, name, action = (*parts[2 if namespace else 0 :], "", "")[:3]
        if plural == "events":
            return status(201)
        if not name:
            return self._list(plural, namespace, query) if request.method == "GET" else self._post(namespace, request)
        if not (found := self.get(plural, namespace, name)):
            return status(404, f"{name} not found")
        if request.method == "GET":
            return Response(200, json.encode(found))
        if action == "binding":
            return self._binding(found, request.body)
        body = json.decode(request.body)
        if action == "eviction":
            return self._deletion(plural, found, body["deleteOptions"], "eviction")
        if request.method == "DELETE":
            return self._deletion(plural, found, body, PGSCHED)
        return self._update(plural, found, body, request)

    def _list(self, plural, namespace, query):
        name = parse_qs(query).get("fieldSelector", [""])[0].partition("=")[2]
        objects = sorted(self.collections[plural].objects.items())
        items = [obj for key, obj in objects if namespace in ("", key[0]) and name in ("", key[1])]
        return Response(200, json.encode({"metadata": {"resourceVersion": str(self.version)}, "items": items}))

    def _post(self, namespace, request):
        obj = json.decode(request.body)
        if self.get(obj["kind"].lower() + "s", namespace, name_of(obj)):
            return status(409, f"{name_of(obj)} already exists")
        return Response(201, json.encode(self.create(obj, PGSCHED)))

    def _binding(self, pod, body):
        binding = _protobuf(_protobuf(body[4:])[2])
        if _protobuf(binding[1])[5].decode() != uid_of(pod):
            return status(409, "the UID in the precondition does not match")
        if is_leaving(pod) or node_of(pod):
            return status(409, "it is being deleted, or is already assigned to a node")
        self.bind(pod, _protobuf(binding[2])[3].decode(), PGSCHED)
        return status(201)

    def _deletion(self, plural, found, options, by):
        if options["preconditions"]["uid"] != uid_of(found):
            return status(409, "the UID in the precondition does not match")
        if by == "eviction" and not is_leaving(found):
            mark = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
            self.patch(plural, found, {"status": {"conditions": [mark]}}, by)
        self.delete(plural, found, by)
        return status(200)

    def _update(self, plural, found, body, request):
        assert request.content_type != JSON_PATCH, f"{request.path}: JSON patches are not modelled"
        given, meta, strategic = body.get("metadata", {}), found["metadata"], request.content_type == STRATEGIC_PATCH
        if any(given.get(field, meta[field]) != meta[field] for field in ("uid", "resourceVersion")):
            return status(409, "the object has been modified")
        if is_leaving(found) and set(given.get("finalizers", ())) - set(meta.get("finalizers", ())):
            return status(422, "no new finalizers can be added if the object is being deleted")
        patch = {"status": body["status"]} if "/status" in request.path else body
        return Response(200, json.encode(self.patch(plural, found, patch, PGSCHED, strategic)))


def _protobuf(encoded):
    """The fields of a message, by number. A binding's are all shorter than 128 bytes."""
    fields = {}
    while encoded:
        fields[encoded[0] >> 3], encoded = encoded[2 : 2 + encoded[1]], encoded[2 + encoded[1] :]
    return fields
