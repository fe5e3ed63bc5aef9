"""Single requests about one ResourceClaim. Each write is on condition of the version that was read, or of the UID."""

import re
from collections.abc import Generator, Iterable
from typing import Any, TypeVar

import msgspec

from pgsched.integrations.kubernetes import protobuf, wire
from pgsched.integrations.kubernetes.answers import judged, path
from pgsched.integrations.kubernetes.claim_allocation import Devices
from pgsched.integrations.kubernetes.device_claims import EXTENDED, FINALIZER, Claim, Consumer
from pgsched.integrations.kubernetes.device_fields import API
from pgsched.model.api import DONE, MERGE_PATCH, STRATEGIC_PATCH, Outcome, Request, Response
from pgsched.model.lenient_json import decode_leniently
from pgsched.model.records import Ref

T = TypeVar("T")
Step = Generator[Request, Response, T]

_RELEASED_AT = "pgsched.io/released-at-version"
_QUOTED_VALUE = re.compile(rb"((?:Invalid|Duplicate|Unsupported) value).*", re.DOTALL)
_VERSION, _ANNOTATIONS, _FINALIZERS, _RESERVED_FOR = (1, 6), (1, 12), (1, 14), (3, 2)
"""In protobuf: the number of `metadata` or `status`, and that of the field."""


class Ended(Exception):
    """The attempt can go no further."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Overtaken(Exception):
    """The claim has changed since it was read."""


class _Marks(wire.Wire):
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()


def verbatim(raw: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Unlike `wire.decode`, it keeps a NUL in what is to be written back."""
    return decode_leniently(msgspec.json.Decoder(kind).decode, raw)


class LiveClaim:
    """A claim as the server has just shown it."""

    def __init__(self, raw: bytes) -> None:
        claim = wire.decode(raw, Claim)
        self.meta, self.status = claim.metadata, claim.status
        self._fields = verbatim(raw, dict[str, msgspec.Raw])
        marks = verbatim(self._fields["metadata"], _Marks)
        self.finalizers, self._annotations = marks.finalizers, marks.annotations
        self._path = _path(self.meta.namespace, self.meta.name)

    @property
    def asked(self) -> Devices:
        return verbatim(verbatim(self._fields["spec"], dict[str, msgspec.Raw]).get("devices", b"{}"), Devices)

    def is_made_for(self, pod: Ref) -> bool:
        """Whether it serves this pod's extended resources."""
        owner = self.meta.controller
        return self.meta.annotations.get(EXTENDED) == "true" and owner is not None and owner.uid == pod.uid

    def allocate(self, allocation: dict[str, Any], consumers: list[Consumer]) -> Step[None]:
        accepted((yield self._put_status(allocation=allocation, reservedFor=consumers)))

    def deallocate(self) -> Step["LiveClaim"]:
        return LiveClaim(accepted((yield self._put_status(allocation=None, reservedFor=None, devices=None))))

    def set_consumers(self, consumers: list[Consumer]) -> Step[None]:
        encoded = (protobuf.message({1: it.api_group, 3: it.resource, 4: it.name, 5: it.uid}) for it in consumers)
        yield from self._write(self._put_status(reservedFor=consumers), _RESERVED_FOR, encoded)

    def set_finalizers(self, finalizers: list[str]) -> Step[bytes]:
        return self._write(self._patch(finalizers=finalizers), _FINALIZERS, map(str.encode, finalizers))

    def unprotect(self) -> Step[None]:
        """Takes the finalizer off, unless it is allocated."""
        if FINALIZER in self.finalizers and not self.status.allocation:
            yield from self.set_finalizers([each for each in self.finalizers if each != FINALIZER])

    def outdate(self) -> Step[None]:
        """Gives it a new version, so that a write that is still on its way fails."""
        mark = {_RELEASED_AT: self.meta.resource_version}
        encoded = (protobuf.message({1: key, 2: value}) for key, value in (self._annotations | mark).items())
        yield from self._write(self._patch(annotations=mark), _ANNOTATIONS, encoded)

    def delete(self) -> Step[None]:
        accepted((yield Request("DELETE", self._path, wire.encode({"preconditions": {"uid": self.meta.uid}}))))

    def _put_status(self, **changes: Any) -> Request:
        # A patch would drop the nulls in a driver's configuration.
        status = verbatim(self._fields.get("status", b"{}"), dict[str, msgspec.Raw]) | changes
        return Request("PUT", f"{self._path}/status", wire.encode({**self._fields, "status": status}))

    def _patch(self, **changes: Any) -> Request:
        patch = {"metadata": {"resourceVersion": self.meta.resource_version, **changes}}
        return Request("PATCH", self._path, wire.encode(patch), MERGE_PATCH)

    def _write(self, request: Request, field: tuple[int, int], values: Iterable[bytes]) -> Step[bytes]:
        """Makes the request, or else the same change in protobuf.

        The server stores a driver's configuration as it was sent, with any spaces, and then forbids a change of any
        byte. Its own JSON has no spaces, so it refuses every write in JSON to such a spec or allocation.
        """
        response = yield request
        if response.status == 422:
            stored = accepted((yield Request("GET", self._path, accept=protobuf.TYPE)))
            as_read = protobuf.replaced(stored, _VERSION, [self.meta.resource_version.encode()])
            response = yield Request("PUT", request.path, protobuf.replaced(as_read, field, values), protobuf.TYPE)
        return accepted(response)


def read(target: Ref) -> Step[LiveClaim]:
    """A target without a UID is whichever claim has its name."""
    claim = LiveClaim(accepted((yield Request("GET", _path(target.namespace, target.name)))))
    if target.uid not in ("", claim.meta.uid):
        raise Ended(DONE)
    return claim


def protect(target: Ref) -> Step[LiveClaim]:
    """Adds the finalizer, unless the claim is terminating. The answer saves reading it."""
    patch = wire.encode({"metadata": {"uid": target.uid, "finalizers": [FINALIZER]}})
    response = yield Request("PATCH", _path(target.namespace, target.name), patch, STRATEGIC_PATCH)
    if response.status not in (409, 422):
        return LiveClaim(accepted(response))
    # It is a namesake, or terminating, or has configuration that such a patch would spell differently.
    claim = yield from read(target)
    if claim.meta.deletion_timestamp or FINALIZER in claim.finalizers:
        return claim
    return LiveClaim((yield from claim.set_finalizers([*claim.finalizers, FINALIZER])))


def create(target: Ref, pod: Ref, spec: dict[str, Any]) -> Step[LiveClaim]:
    """Makes the claim for a pod's extended resources, or returns the one that has its name."""
    metadata = {
        "name": target.name,
        "annotations": {EXTENDED: "true"},
        "finalizers": [FINALIZER],
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}],
    }
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": spec}
    response = yield Request("POST", _path(target.namespace), wire.encode(claim))
    if response.status == 409:
        response = yield Request("GET", _path(target.namespace, target.name))
        if response.status == 404:
            raise Overtaken
    if not response.ok:
        raise Ended(failure(response))
    return LiveClaim(response.body)


def accepted(response: Response) -> bytes:
    if response.ok:
        return response.body
    if response.status == 409:
        raise Overtaken
    raise Ended(DONE if response.status == 404 else failure(response))


def failure(response: Response) -> Outcome:
    """Without the values that the server quotes, since they may hold configuration."""
    return judged(response._replace(body=_QUOTED_VALUE.sub(rb"\1", response.message.encode())))


def _path(namespace: str, name: str = "") -> str:
    return path("resourceclaims", namespace, name, api=API)
