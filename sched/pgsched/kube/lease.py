"""Kubernetes Leases that name the database in charge of each scheduler name.

The replicas of one database share them, and elect their leader in PostgreSQL. A second database waits.
"""

import asyncio
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec
import structlog

from pgsched.kube.client import Client
from pgsched.kube.errors import KubeError, explained
from pgsched.model.api import Request, Response

log = structlog.get_logger()

NAMESPACE = "kube-system"
"""Every cluster has it, and installations in different namespaces must meet somewhere."""
DURATION_S = 15


def _path(scheduler_name: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/pgsched-{quote(scheduler_name, safe='')}"


class Leases:
    def __init__(
        self, client: Client, scheduler_names: Iterable[str], holder: str, duration_s: int = DURATION_S
    ) -> None:
        self._client = client
        # One order for everyone, so that two databases never end up with one name each.
        self._names = sorted(set(scheduler_names))
        self._holder = holder
        self._duration_s = duration_s
        self._seen: dict[str, tuple[object, float]] = {}
        """Each foreign Lease's version, and since when. Other machines' clocks are not trusted."""
        self._held_until = 0.0
        self._renewed = asyncio.Event()
        self._reason = "the scheduler names have not been claimed yet"

    @property
    def held(self) -> bool:
        return time.monotonic() < self._held_until

    @property
    def reason(self) -> str:
        return "" if self.held else self._reason or "the API server has not confirmed the scheduler names' Leases"

    async def wait(self) -> None:
        while not self.held:
            self._renewed.clear()
            await self._renewed.wait()

    async def run(self) -> None:
        """Until cancelled. Raises KubeError if it is denied from the start."""
        has_worked = False
        while True:
            try:
                reason = await self._renew()
                has_worked = True
            except KubeError as error:
                if not (error.transient or has_worked):
                    raise
                reason = str(error)
            if reason and reason != self._reason and not self.held:
                log.warning("waiting", reason=reason)
            self._reason = reason
            await asyncio.sleep(self._duration_s / (30 if reason else 5))

    async def _renew(self) -> str:
        """Why not, if not."""
        started = time.monotonic()
        leases = {name: await self._read(name) for name in self._names}
        if objections := [text for name, lease in leases.items() if (text := self._objection(name, lease))]:
            self._held_until = 0
            return objections[0]
        for name, lease in leases.items():
            await self._write(name, lease)
        # A third is left for requests that are on their way when the Leases lapse.
        self._held_until = started + self._duration_s * 2 / 3
        self._renewed.set()
        return ""

    def _objection(self, name: str, lease: dict[str, Any]) -> str:
        holder = lease["spec"].get("holderIdentity")
        if not holder or holder == self._holder:
            return ""
        version, now = lease["metadata"]["resourceVersion"], time.monotonic()
        if self._seen.get(name, ("",))[0] != version:
            self._seen[name] = version, now
        if now - self._seen[name][1] >= lease["spec"].get("leaseDurationSeconds", DURATION_S):
            return ""
        return (
            f"pgsched on another database ({holder}) holds the scheduler name {name}, by the Lease "
            f"{NAMESPACE}/{lease['metadata']['name']}: stop it, use its database, or give another --scheduler-name"
        )

    async def _read(self, name: str) -> dict[str, Any]:
        response = await self._request(Request("GET", _path(name)))
        if response.status == 404:
            return {"metadata": {"name": f"pgsched-{name}"}, "spec": {}}
        if not response.ok:
            raise explained(response, self._client.server, f"read the Lease for the scheduler name {name}")
        return msgspec.json.decode(response.body, type=dict[str, Any])

    async def _write(self, name: str, lease: dict[str, Any]) -> None:
        spec, now = lease["spec"], datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != self._holder:
            spec |= {"holderIdentity": self._holder, "acquireTime": now}
        spec |= {"renewTime": now, "leaseDurationSeconds": self._duration_s}
        # A PUT also creates, and unlike a POST it can be allowed by RBAC for this name alone.
        response = await self._request(Request("PUT", _path(name), msgspec.json.encode(lease)))
        if response.status in (400, 422) and b"resourceVersion" not in response.body:
            raise KubeError(f"{name!r} cannot be a scheduler name: use lower-case letters, digits, '-' and '.'")
        if not response.ok:
            raise explained(response, self._client.server, f"write the Lease for the scheduler name {name}")

    async def _request(self, request: Request) -> Response:
        return await self._client.request(request, timeout_s=max(self._duration_s / 3, 2))
