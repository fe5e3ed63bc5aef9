"""GPUs that pods share without DRA: a node's cards, what a pod asks of them, and what it is given.

Memory is in the device plugin's unit, which is a MiB unless the plugin has a memory factor.
"""

from pgsched.model.records import Value

ALL_CORES = 100


class Card(Value, frozen=True):
    uuid: str
    slots: int
    """How many containers may share it."""
    memory_mib: int
    type: str = ""
    healthy: bool = True
    mig: bool = False


class CardRequest(Value, frozen=True):
    """One container's. The amounts are for each of its cards."""

    count: int = 1
    memory_mib: int = 0
    memory_percent: int = 0
    """If set, it replaces `memory_mib`."""
    cores: int = 0
    """In percent."""
    handed_over: bool = True
    """False if the kubelet will not ask the device plugin about this container."""

    def memory_on(self, card: Card) -> int:
        return card.memory_mib * self.memory_percent // 100 if self.memory_percent else self.memory_mib


class CardNeeds(Value, frozen=True, cache_hash=True):
    requests: tuple[CardRequest, ...]
    types: tuple[str, ...] = ()
    """If there are any, a card's type must contain one. In upper case, like `avoided_types`."""
    avoided_types: tuple[str, ...] = ()
    uuids: tuple[str, ...] = ()
    avoided_uuids: tuple[str, ...] = ()
    apart_from: str = ""
    """The key of the app with whose pods it shares no card."""


class CardShare(Value, frozen=True):
    uuid: str
    memory_mib: int
    cores: int
    container: int = 0
    """Counting only those that ask for cards."""


class Handover(Value, frozen=True):
    """What a binding tells the node's device plugin."""

    shares: tuple[CardShare, ...]
    to_take: tuple[CardShare, ...]
    """Those that the kubelet will ask the plugin for."""
    at: int
    turn: int
    """Of the pods that it has yet to take, the plugin takes the one with the lowest. Usually the same as `at`."""
