"""Kubernetes Leases that name the database server in charge of each scheduler name.

The replicas on one server share them, and elect their leader in PostgreSQL. Those on any other server wait, even if
it has a physical copy of the same database: nothing in a copy says whether the original is still in use.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import NamedTuple, Self

import structlog
from kubernetes.client import CoordinationV1Api, V1Lease, V1LeaseSpec, V1ObjectMeta

from pgsched.kube.client import Client
from pgsched.kube.errors import KubeError, explained
from pgsched.model.api import Response

log = structlog.get_logger()

NAMESPACE = "kube-system"
"""Every cluster has it, and installations in different namespaces must meet somewhere."""
DURATION_S = 15
_RENEWALS_PER_DURATION = 5
_TIMEOUT_S = DURATION_S / 3
_BRIEF_S = 1


class Lease(NamedTuple):
    """A V1Lease, with the parts that are optional there."""

    metadata: V1ObjectMeta
    spec: V1LeaseSpec

    @classmethod
    def of(cls, answer: V1Lease) -> Self:
        return cls(answer.metadata or V1ObjectMeta(), answer.spec or V1LeaseSpec())


class LeaseObserver:
    """Reads the Leases, and knows how long each has gone unchanged. Other machines' clocks are not trusted."""

    def __init__(self, client: Client, scheduler_names: Iterable[str]) -> None:
        self.client = client
        # One order for everyone, so that two databases never end up with one name each.
        self._names = sorted(set(scheduler_names))
        self._seen: dict[str, tuple[object, float]] = {}
        """Each Lease's version, and since when."""

    async def read(self) -> dict[str, Lease]:
        """By scheduler name. Raises KubeError."""
        return {name: await self._read(name) for name in self._names}

    async def glance(self) -> None:
        """So that the wait for a dead leader's Leases runs while there is still no database to lead."""
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_BRIEF_S):
                await self.read()

    def unchanged_s(self, name: str) -> float:
        return time.monotonic() - self._seen[name][1]

    async def _read(self, name: str) -> Lease:
        lease_name = f"pgsched-{name}"
        answer = await self.client.call(
            lambda api: CoordinationV1Api(api).read_namespaced_lease, lease_name, NAMESPACE, timeout_s=_TIMEOUT_S
        )
        if isinstance(answer, Response):
            if answer.status == 404:
                return Lease(V1ObjectMeta(name=lease_name), V1LeaseSpec())
            raise explained(answer, self.client.server, f"read the Lease for the scheduler name {name}")
        lease = Lease.of(answer)
        if self._seen.get(name, ("",))[0] != (version := lease.metadata.resource_version):
            self._seen[name] = version, time.monotonic()
        return lease


class Leases:
    """One leader's claim. `database` is shared by physical copies, and `server` by none."""

    def __init__(
        self,
        observer: LeaseObserver,
        database: str,
        server: str,
        leads: Callable[[], bool],
        duration_s: int = DURATION_S,
    ) -> None:
        self._observer = observer
        self._client = observer.client
        self._database = database
        self._holder, self._released = f"{database}/{server}", f"{database}/released"
        self._leads = leads
        self._duration_s = duration_s
        self._written: dict[str, Lease] = {}
        self._first_seen: dict[tuple[str, str], str | None] = {}
        """By scheduler name and foreign holder: the Lease's version."""
        self._has_rival = False
        """Another server's leader has renewed a Lease during this term, so this server is not its replacement."""
        self._held_until = 0.0
        self.renewed_at = 0.0
        """By the wall clock: when the last renewal that succeeded began."""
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
            await asyncio.sleep(self._duration_s / (30 if reason else _RENEWALS_PER_DURATION))

    async def release(self) -> None:
        """Once nothing more will be sent. It lets a restarted server, or a promoted replica, take over at once."""
        self._held_until = 0
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_BRIEF_S):
                for lease in self._written.values():
                    lease.spec.holder_identity = self._released
                    await self._put(lease)  # Its version makes this fail if a successor has written since.

    async def _renew(self) -> str:
        """Why not, if not."""
        started, started_at = time.monotonic(), time.time()
        leases = await self._observer.read()
        if objections := [text for name, lease in leases.items() if (text := self._objection(name, lease))]:
            self._held_until = 0
            return objections[0]
        if not self._leads():
            return "the database has not confirmed that this replica leads"
        for name, lease in leases.items():
            await self._write(name, lease)
        # A third is left for requests that are on their way when the Leases lapse.
        self._held_until = started + self._duration_s * 2 / 3
        self.renewed_at = started_at
        self._renewed.set()
        return ""

    def _objection(self, name: str, lease: Lease) -> str:
        holder, metadata = lease.spec.holder_identity, lease.metadata
        if not holder or holder == self._holder:
            return ""
        version = metadata.resource_version
        self._has_rival |= self._first_seen.setdefault((name, holder), version) != version
        if self._observer.unchanged_s(name) >= self._wait_s(holder, lease):
            return ""
        if holder == self._database and not self._has_rival:
            return f"version 0.2.0 held the scheduler name {name}, which passes on once it has missed a renewal"
        is_copy = holder.partition("/")[0] == self._database
        where = "another server with a copy of this database" if is_copy else "another database"
        return (
            f"pgsched on {where} ({holder}) holds the scheduler name {name}, by the Lease "
            f"{NAMESPACE}/{metadata.name}: stop it, use its database, or give another --scheduler-name"
        )

    def _wait_s(self, holder: str, lease: Lease) -> float:
        """How long a foreign Lease must go unchanged."""
        duration_s = lease.spec.lease_duration_seconds or DURATION_S
        if self._has_rival:
            return duration_s
        if holder == self._database:
            # Version 0.2.0 names no server, and releases nothing. In an upgrade, it misses its next renewal.
            return duration_s / _RENEWALS_PER_DURATION + _BRIEF_S
        return 0 if holder == self._released else duration_s

    async def _write(self, name: str, lease: Lease) -> None:
        spec, now = lease.spec, _now()
        if spec.holder_identity != self._holder:
            spec.holder_identity, spec.acquire_time = self._holder, now
        spec.renew_time, spec.lease_duration_seconds = now, self._duration_s
        answer = await self._put(lease)
        if isinstance(answer, Response):
            if answer.status in (400, 422) and b"resourceVersion" not in answer.body:
                raise KubeError(f"{name!r} cannot be a scheduler name: use lower-case letters, digits, '-' and '.'")
            raise explained(answer, self._client.server, f"write the Lease for the scheduler name {name}")
        self._written[name] = Lease.of(answer)

    async def _put(self, lease: Lease) -> V1Lease | Response:
        # A PUT also creates, and unlike a POST it can be allowed by RBAC for this name alone.
        return await self._client.call(
            lambda api: CoordinationV1Api(api).replace_namespaced_lease,
            lease.metadata.name,
            NAMESPACE,
            V1Lease(metadata=lease.metadata, spec=lease.spec),
            timeout_s=_TIMEOUT_S,
        )


def _now() -> datetime:
    """Never a whole second: the library would leave out its fraction, without which the server refuses it."""
    now = datetime.now(UTC)
    return now.replace(microsecond=now.microsecond or 1)
