"""Which APIs the server has. One answer serves all the informers that wait for a CRD."""

import asyncio
import time

import msgspec

from pgsched.kube.client import Client
from pgsched.model.api import Request, Watched
from pgsched.model.lenient_json import decode_leniently

POLL_S = 2


class _Version(msgspec.Struct, rename="camel"):
    group_version: str


class _Group(msgspec.Struct):
    versions: list[_Version]


class _Groups(msgspec.Struct):
    groups: list[_Group]


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._asking = asyncio.Lock()
        self._asked_at = float("-inf")
        self._served: set[str] | None = None

    async def lacks(self, watched: Watched) -> bool:
        """Whether the server is known to have no version of the collection's API that we read."""
        async with self._asking:
            if time.monotonic() - self._asked_at >= POLL_S / 2:
                self._served, self._asked_at = await self._ask(), time.monotonic()
        _, _, group, version, *_ = watched.path.split("/")
        if self._served is None or f"{group}/{version}" in self._served:
            return False
        return watched.fallback is None or await self.lacks(watched.fallback)

    async def _ask(self) -> set[str] | None:
        try:
            response = await self._client.request(Request("GET", "/apis"))
            groups = decode_leniently(msgspec.json.Decoder(_Groups).decode, response.body).groups
        except ValueError:  # A refusal is no list of groups either.
            return None
        return {each.group_version for group in groups for each in group.versions}
