"""Finds the namespaces in which someone may list pods, without asking Kubernetes about every one.

Only a SubjectAccessReview grants a namespace. RoleBindings say where one is worth asking for, and a few more
namespaces take their turn each time, which finds what an edited role or another authorizer allows.
"""

import asyncio
import heapq
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

import structlog
from kubernetes.client import V1UserInfo

from pgsched.kube import access, tenancy
from pgsched.kube.client import Client
from pgsched.model.viewers import Viewer

log = structlog.get_logger()

TRUSTED_S = 30
_REFUSED_S = 5
"""For how long someone who sees nothing is not asked about again."""
_IN_TURN = 20
_REVIEWS_AT_ONCE = 4
_MOST_USERS = 1024
_OF_THE_TOKEN = "authentication.kubernetes.io/"
_NEVER = float("-inf")


@dataclass
class _Known:
    """About one user."""

    viewer: Viewer
    valid_until: float = _NEVER
    bindings: dict[str, set[str]] = field(default_factory=dict)
    """The versions of those that named them at the last look, by namespace."""
    turn: str = ""
    """The last namespace that had its turn."""
    looking: asyncio.Lock = field(default_factory=asyncio.Lock)


class Grants:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._users: dict[object, _Known] = {}
        self._created: dict[str, datetime] = {}
        self._bindings: tenancy.Bindings | None = {}
        self._listed_at = _NEVER
        self._listing = asyncio.Lock()
        self._reviewing = asyncio.Semaphore(_REVIEWS_AT_ONCE)

    async def viewer(self, user: V1UserInfo) -> Viewer:
        """Of someone who may not list pods everywhere. Raises KubeError."""
        known = self._known(user)
        async with known.looking:
            if time.monotonic() >= known.valid_until:
                await self._look(user, known)
        return known.viewer

    def _known(self, user: V1UserInfo) -> _Known:
        """A user's tokens share it, so that making new ones costs the API server no more."""
        extra = {(name, *values) for name, values in (user.extra or {}).items() if not name.startswith(_OF_THE_TOKEN)}
        key = user.username, user.uid, frozenset(user.groups or ()), frozenset(extra)
        known = self._users.pop(key, None) or _Known(Viewer(user.username or "", frozenset()))
        if len(self._users) >= _MOST_USERS:
            del self._users[next(iter(self._users))]
        self._users[key] = known
        return known

    async def _look(self, user: V1UserInfo, known: _Known) -> None:
        began, had = time.monotonic(), known.viewer.since.keys()
        await self._list(began - (TRUSTED_S if had else _REFUSED_S))
        bindings = self._bindings_of(user)
        changed = {name for name, versions in bindings.items() if versions != known.bindings.get(name)}
        in_turn = heapq.nsmallest(_IN_TURN, self._created, key=lambda name: (name <= known.turn, name))
        asked = sorted({*had, *changed, *in_turn, *_home_of(user)})
        answers = await asyncio.gather(*(self._may_list(user, name) for name in asked))
        granted = {name for name, allowed in zip(asked, answers, strict=True) if allowed}
        if granted - had:
            # The right may be in a namespace that has taken the name of one in the list.
            await self._list(time.monotonic(), with_bindings=False)
        since = {name: self._created[name] for name in granted if name in self._created}
        known.viewer = known.viewer._replace(namespaces=frozenset(since), since=since)
        known.bindings, known.turn = bindings, in_turn[-1] if in_turn else ""
        known.valid_until = began + (TRUSTED_S if since else _REFUSED_S)

    def _bindings_of(self, user: V1UserInfo) -> dict[str, set[str]]:
        if self._bindings is None:  # Each namespace is worth one question, then.
            return {name: {str(created)} for name, created in self._created.items()}
        found = defaultdict(set)
        for who in (("User", user.username or ""), *(("Group", group) for group in user.groups or ())):
            for namespace, version in self._bindings.get(who, ()):
                found[namespace].add(version)
        return found

    async def _may_list(self, user: V1UserInfo, namespace: str) -> bool:
        async with self._reviewing:
            return await access.allowed(self._client, user, "list", "pods", namespace)

    async def _list(self, not_before: float, *, with_bindings: bool = True) -> None:
        async with self._listing:
            if self._listed_at >= not_before:
                return
            began, self._created = time.monotonic(), await tenancy.namespaces(self._client)
            if not with_bindings:
                return
            bindings = await tenancy.role_bindings(self._client)
            if bindings is None and self._bindings is not None:
                log.warning("may not list RoleBindings, so each new tenant costs an access review for every namespace")
            self._bindings, self._listed_at = bindings, began


def _home_of(user: V1UserInfo) -> list[str]:
    """A service account's own namespace."""
    parts = (user.username or "").split(":")
    return parts[2:3] if parts[:2] == ["system", "serviceaccount"] else []
