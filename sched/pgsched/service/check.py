"""Compares the database with the cluster, and with its own invariants."""

import asyncio
from collections.abc import Sequence

import msgspec

from pgsched.kube.client import Client
from pgsched.kube.listing import list_records
from pgsched.model.api import Watched
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.service.link import Link
from pgsched.store import feed, invariants, records
from pgsched.store.connection import Connection
from pgsched.store.invariants import Difference

TIMEOUT_S = 120

Mismatches = dict[str, tuple[Record | None, Record | None]]
"""By key: what the database has, and what the cluster has."""


async def differences(client: Client, watched: Sequence[Watched], link: Link, settle_s: float) -> list[Difference]:
    """The two are never read at one instant, so only what is wrong in the same way `settle_s` later counts."""

    async def compare(collection: Watched) -> Mismatches:
        return await link.call(_mismatches, link.connection, collection, await list_records(client, collection))

    suspects = [(collection, first) for collection in watched if (first := await compare(collection))]
    broken = set(await link.call(invariants.violations, link.connection))
    if not (suspects or broken):
        return []
    await asyncio.sleep(settle_s)
    lasting = broken.intersection(await link.call(invariants.violations, link.connection))
    # A backlog's pods get their tasks as their turns come. That is no fault while some do.
    is_moving = any(each.what == invariants.NO_TASK for each in broken - lasting)
    found = [each for each in lasting if not (is_moving and each.what == invariants.NO_TASK)]
    for collection, first in suspects:
        found += [_describe(*pair) for key, pair in (await compare(collection)).items() if first.get(key) == pair]
    return sorted(found)


def _mismatches(connection: Connection, collection: Watched, actual: dict[str, Record]) -> Mismatches:
    found: Mismatches = {}
    with feed.snapshot(connection):
        for chunk in records.read(connection, kinds=[collection.kind]):
            for stored in chunk:
                if collection.owns(stored.key) and stored != collection.if_denied:
                    seen = actual.pop(stored.key, None)
                    if seen != stored and (seen is None or records.as_stored(seen) != stored):
                        found[stored.key] = stored, seen
    return found | {key: (None, seen) for key, seen in actual.items()}


def _describe(stored: Record | None, seen: Record | None) -> Difference:
    record = stored or seen
    assert record
    if stored and seen:
        before, after = msgspec.structs.asdict(stored), msgspec.structs.asdict(seen)
        what = f"the database and the cluster differ in {', '.join(f for f in before if before[f] != after[f])}"
    else:
        what = "it is in the database but not in the cluster" if stored else "it is missing from the database"
    name = f"{record.namespace}/{record.name}" if isinstance(record, Pod) else record.key
    return Difference(type(record).__name__, name, what)
