"""Which of one node's cards a pod gets, or what they lack."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from pgsched.model.vgpu import ALL_CORES, Card, CardNeeds, CardRequest, CardShare

Shares = tuple[CardShare, ...]


class Lack(IntEnum):
    MEMORY = 1
    CORES = 2
    SLOT = 3
    APART = 4


class Shortfall(NamedTuple):
    """Of the card that came closest to serving a container."""

    lack: Lack
    container: int
    free: int = 0


@dataclass(slots=True)
class CardUse:
    card: Card
    slots: int = 0
    memory_mib: int = 0
    cores: int = 0
    apps: frozenset[str] = frozenset()

    @property
    def free_mib(self) -> int:
        return self.card.memory_mib - self.memory_mib

    def add(self, share: CardShare) -> None:
        self.slots += 1
        self.memory_mib += share.memory_mib
        self.cores += share.cores

    def shortfall(self, container: int, memory_mib: int, cores: int, apart_from: str) -> Shortfall | None:
        if apart_from and apart_from in self.apps:
            return Shortfall(Lack.APART, container)
        if self.slots >= self.card.slots:
            return Shortfall(Lack.SLOT, container)
        if memory_mib > self.free_mib:
            return Shortfall(Lack.MEMORY, container, max(self.free_mib, 0))
        # To ask for all cores is to ask for the card alone, and to name none still takes some.
        if self.cores + max(cores, 1) > ALL_CORES or (cores == ALL_CORES and self.slots):
            return Shortfall(Lack.CORES, container, max(min(ALL_CORES - self.cores, ALL_CORES - 1), 0))
        return None


def uses_of(cards: Iterable[Card], holders: Iterable[tuple[str, Shares]] = ()) -> dict[str, CardUse]:
    """By UUID, in the node's order. Each holder is the key of a pod's app, and the pod's shares."""
    uses = {card.uuid: CardUse(card) for card in cards}
    for app, shares in holders:
        for share in shares:
            if use := uses.get(share.uuid):
                use.add(share)
                use.apps |= {app}
    return uses


def suits(card: Card, needs: CardNeeds) -> bool:
    kind = card.type.upper()
    if not card.healthy or card.mig or card.uuid in needs.avoided_uuids or any(t in kind for t in needs.avoided_types):
        return False
    return (not needs.uuids or card.uuid in needs.uuids) and (not needs.types or any(t in kind for t in needs.types))


def choose(uses: Iterable[CardUse], needs: CardNeeds, spread: bool = False) -> Shares | Shortfall:
    """The policy decides among cards, and never that a pod which could be packed does not fit."""
    suitable = [use for use in uses if suits(use.card, needs)]
    found = _choose(suitable, needs, spread)
    return _choose(suitable, needs, False) if spread and isinstance(found, Shortfall) else found


def _choose(suitable: Sequence[CardUse], needs: CardNeeds, spread: bool) -> Shares | Shortfall:
    uses, shares = [replace(use) for use in suitable], list[CardShare]()
    for container, request in sorted(enumerate(needs.requests), key=lambda each: _size(each[1]), reverse=True):
        uses.sort(key=lambda use: (use.slots, -use.free_mib) if spread else (not use.slots, use.free_mib))
        wanted, shortfalls = request.count, []
        for use in uses:
            share = CardShare(use.card.uuid, request.memory_on(use.card), request.cores, container)
            if shortfall := use.shortfall(container, share.memory_mib, share.cores, needs.apart_from):
                shortfalls.append(shortfall)
            elif wanted:
                wanted -= 1
                use.add(share)
                shares.append(share)
        if wanted:
            return max(shortfalls, key=lambda each: (-each.lack, each.free), default=Shortfall(Lack.SLOT, container))
    return tuple(sorted(shares, key=lambda share: share.container))


def times(cards: Iterable[Card], needs: CardNeeds, spread: bool) -> int:
    """How many such pods idle cards would serve."""
    uses, count = uses_of(cards), 0
    while not isinstance(shares := choose(uses.values(), needs, spread), Shortfall) and shares:
        count += 1
        for share in shares:
            uses[share.uuid].add(share)
            uses[share.uuid].apps |= {needs.apart_from}
    return count


def _size(request: CardRequest) -> tuple[int, ...]:
    return request.cores == ALL_CORES, request.memory_percent, request.memory_mib, request.count, request.cores


def still_fit(uses: dict[str, CardUse], shares: Shares, needs: CardNeeds) -> bool:
    """Adds them to `uses`."""
    for share in shares:
        use = uses.get(share.uuid)
        if not (use and suits(use.card, needs)):
            return False
        if use.shortfall(share.container, share.memory_mib, share.cores, needs.apart_from):
            return False
        use.add(share)
    return True


def score(uses: dict[str, CardUse], shares: Shares, spread: bool) -> int:
    """From 0 to 100. In packing, half is for a card that is started, and half for how full it gets."""

    def of(share: CardShare) -> float:
        use = uses[share.uuid]
        if spread:
            return 100 / (1 + use.slots)
        return 50 * bool(use.slots) + 50 * (use.memory_mib + share.memory_mib) / use.card.memory_mib

    return round(sum(map(of, shares)) / len(shares))
