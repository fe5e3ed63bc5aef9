"""Follows one collection: lists it, watches it, and lists it again when the thread is lost."""

import asyncio
import random
import time
from contextlib import aclosing, suppress
from typing import Literal

import msgspec
import structlog

from pgsched.kube.backoff import backoff_s
from pgsched.kube.buffer import Buffer
from pgsched.kube.client import Client, unanswered
from pgsched.kube.discovery import POLL_S, Discovery
from pgsched.kube.errors import KubeError, explained
from pgsched.kube.http import UNREAD_BYTES, Connection
from pgsched.kube.listing import Absent, Denied, Expired, address, decoded, failure, metadata, page, pages
from pgsched.model.api import Response, Watched
from pgsched.model.lenient_json import decode_leniently

log = structlog.get_logger()

WATCH_S = 15
"""The least that the server is asked to keep a watch open. Short watches expose a silent connection soon."""
SILENCE_MARGIN_S = 5
_QUIET_S = 0.1
_TRICKLE, _LINGER_PER_EVENT_S, _LONGEST_LINGER_S = 3, 0.01, 0.1
"""A trickle is read at once. A flood is left to gather, since reading and storing a few at a time costs more."""
_LONGEST_BACKOFF_S = 4


class _Event(msgspec.Struct, gc=False):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class _Status(msgspec.Struct):
    code: int = 500


_decode_events = msgspec.json.Decoder(_Event).decode_lines
_decode_status = msgspec.json.Decoder(_Status).decode


class Informer:
    def __init__(self, client: Client, discovery: Discovery, watched: Watched, buffer: Buffer, version: str) -> None:
        self._client, self._discovery = client, discovery
        self._preferred = self._watched = watched
        self._buffer = buffer
        self._version = version
        self._present: str | None = None
        """While a resumed watch catches up: the version that the cluster had reached when it began."""
        self._in_step = False
        """Nothing has gone wrong since the last list, or the last look at the cluster's version."""
        self._absent: type[Absent] | None = None
        """Why the collection reads as empty, if it does."""
        self._has_worked = False
        self._failures = 0
        self.live = False
        self.problem = ""

    async def run(self) -> None:
        """Until cancelled. Raises KubeError if it is denied before it has ever worked, since then no wait will help."""
        while True:
            try:
                if self._version and not self._in_step:
                    await self._resume()
                if not self._version:
                    await self._list()
                await self._watch()
            except Absent as error:
                await self._note_absence(error)
            except Expired as error:
                log.info("listing again", collection=self._watched.name, cause=str(error))
                self._version = ""
                await self._back_off()
            except KubeError as error:
                if not (error.transient or self._has_worked):
                    raise
                if not self.problem:
                    log.warning("lost touch with the cluster", collection=self._watched.name, error=str(error))
                self.problem = str(error)
                await self._back_off(error.retry_after_s)

    async def _back_off(self, at_least_s: float = 0) -> None:
        self._in_step = False
        self._failures += 1
        await asyncio.sleep(max(backoff_s(self._failures, _LONGEST_BACKOFF_S), at_least_s))

    async def _note_absence(self, error: Absent) -> None:
        fallback, self._watched = self._watched.fallback, self._preferred
        if fallback and not isinstance(error, Denied):
            self._watched, self._version = self._preferred if self._version else fallback, ""
            return
        # After a watch, only a list that also finds nothing is believed: emptying the mirror is drastic.
        if not self._version and self._absent is not type(error):
            self._absent, self._has_worked, watched = type(error), True, self._watched
            if isinstance(error, Denied):
                log.warning("scheduling without a collection", collection=watched.name, error=str(error))
            self._buffer.keep_only(set(), watched.if_denied if isinstance(error, Denied) else watched.if_absent)
            self._buffer.advance("", caught_up=True)
        self._version = self.problem = ""
        await asyncio.sleep(POLL_S)
        while self._absent is Absent and await self._discovery.lacks(self._preferred):
            await asyncio.sleep(POLL_S)

    async def _resume(self) -> None:
        present = (await page(self._client, self._watched, 1)).metadata.resource_version
        if _is_before(present, self._version):
            # The server would accept this version, and then say nothing until it got there.
            log.warning("the cluster has gone back in time; listing again", collection=self._watched.name)
            self._version = ""
        self._present, self._in_step = present, True

    async def _list(self) -> None:
        keys: set[str] = set()
        async with aclosing(pages(self._client, self._watched)) as snapshot:
            async for each in snapshot:
                await self._buffer.room()
                self._absent = None
                for raw in each.items or ():
                    found = decoded(self._watched, raw)
                    if found and found[1] is not None:
                        keys.add(found[0])
                        self._buffer.put(*found)
                self._buffer.advance("")
        self._version, self._present, self._in_step = each.metadata.resource_version, None, True
        self._buffer.keep_only(keys)
        self._buffer.advance(self._version, caught_up=True)

    async def _watch(self) -> None:
        seconds = random.randint(WATCH_S, WATCH_S * 3 // 2)
        path = address(
            self._watched,
            watch="true",
            allowWatchBookmarks="true",
            resourceVersion=self._version,
            timeoutSeconds=seconds,
        )
        started = time.monotonic()
        try:
            async with self._client.stream(path, seconds + SILENCE_MARGIN_S) as body:
                if isinstance(body, Response):
                    raise await failure(self._client, self._watched, "watch", body)
                if self.problem:
                    log.info("in touch with the cluster again", collection=self._watched.name)
                self._has_worked, self.problem, self.live = True, "", self._present is None
                await self._follow(body)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise explained(unanswered(error), self._client.server, "watch") from None
        finally:
            self.live = False
            if time.monotonic() - started > _LONGEST_BACKOFF_S:
                self._failures = 0
        if time.monotonic() - started < seconds - 1:
            await self._back_off()

    async def _follow(self, body: Connection) -> None:
        unfinished = b""
        while chunk := await self._read(body):
            lines, _, unfinished = (unfinished + chunk).rpartition(b"\n")
            if events := decode_leniently(_decode_events, lines):
                await self._apply(events)
            if self._present is not None and not _is_before(self._version, self._present):
                self._catch_up()
            if len(chunk) < UNREAD_BYTES and len(events) > _TRICKLE:
                await asyncio.sleep(min((len(events) - _TRICKLE) * _LINGER_PER_EVENT_S, _LONGEST_LINGER_S))
            await self._buffer.room()

    async def _read(self, body: Connection) -> bytes:
        if self._present is not None:
            # Twice, because a busy event loop can run out one timer with the data already there.
            for _ in range(2):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_QUIET_S):
                        return await body.read()
            self._catch_up()
        return await body.read()

    def _catch_up(self) -> None:
        self._present, self.live = None, True
        self._buffer.advance(self._version, caught_up=True)

    async def _apply(self, events: list[_Event]) -> None:
        error, lost_a_delete = None, False
        for at, event in enumerate(events):
            if event.type == "ERROR":
                error, events = event.object, events[:at]
                break
            if event.type == "BOOKMARK":
                continue
            if (found := decoded(self._watched, event.object)) is None:
                lost_a_delete |= event.type == "DELETED"
            elif event.type == "DELETED":
                self._buffer.drop(*found)
            else:
                self._buffer.put(*found)
        if lost_a_delete:
            self._buffer.advance("", bookmark=True)
            raise Expired("an object that cannot be read was deleted")
        if events:
            self._version = metadata(events[-1].object).resource_version
            self._buffer.advance(self._version, bookmark=events[-1].type == "BOOKMARK")
        if error is not None:
            status = decode_leniently(_decode_status, error).code
            raise await failure(self._client, self._watched, "watch", Response(status, bytes(error)))


def _is_before(version: str, other: str) -> bool:
    """Versions are decimal numbers without leading zeros wherever etcd is behind them."""
    return (len(version), version) < (len(other), other)
