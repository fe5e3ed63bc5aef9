"""Gives pods shares of a node's cards.

It runs even if unlisted: a pod that is bound without its cards fails for good.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from pgsched.engine.allocators.vgpu.cards import Lack, Shortfall, choose, still_fit, suits, times, uses_of
from pgsched.engine.allocators.vgpu.handover import hand_over
from pgsched.engine.allocators.vgpu.holdings import Holdings, shares_of
from pgsched.engine.framework.allocator import Allocator, Footprint
from pgsched.engine.plugin import Ruling
from pgsched.model.cluster import ROOM
from pgsched.model.decisions import Promise
from pgsched.model.effects import Bind
from pgsched.model.nodes import Mask, Scores
from pgsched.model.shapes import Shape
from pgsched.model.tasks import Status, Task
from pgsched.model.vgpu import Card, CardNeeds, CardRequest
from pgsched.model.waits import Code, Wait

_POLICY, _WEIGHT = "deviceshare.SchedulePolicy", "deviceshare.ScheduleWeight"
_EXCLUSIVE_RULES = "deviceshare.GPUExclusiveRules"


class SharedCards(Allocator):
    ARGUMENTS = {
        _POLICY: str,
        _WEIGHT: int,
        _EXCLUSIVE_RULES: list,
        # These change nothing: what a pod asks for decides whether it gets cards or waits.
        "deviceshare.VGPUEnable": bool,
        "deviceshare.NodeLockEnable": bool,
        "deviceshare.GPUSharingEnable": bool,
        "deviceshare.GPUNumberEnable": bool,
        "deviceshare.KnownGeometriesCMName": str,
        "deviceshare.KnownGeometriesCMNamespace": str,
    }

    @property
    def _spread(self) -> bool:
        return self.arguments.get(_POLICY) == "spread"

    def bears_on(self, task: Task) -> bool:
        return task.shape.constraints.cards is not None

    def pre_predicate(self, task: Task) -> Wait | None:
        for rule in self.arguments.get(_EXCLUSIVE_RULES, ()) if self.bears_on(task) else ():
            if rule and isinstance(rule, dict) and rule.items() <= task.pod.labels.items():
                return Wait(Code.UNSUPPORTED, f"a rule in {_EXCLUSIVE_RULES}")
        return None

    def fixed_predicate(self, shape: Shape) -> Iterable[Ruling]:
        if not (needs := shape.constraints.cards):
            return ()
        return self.model.nodes.cached((SharedCards, needs), lambda: self._never(needs))

    def predicate(self, task: Task) -> Iterable[Ruling]:
        if not (needs := task.shape.constraints.cards):
            return ()
        return self._promised(task, needs) if task.uid in self.model.held else self._short(needs)

    def occupied(self, shape: Shape) -> Mask | None:
        needs = shape.constraints.cards
        return self.model.index(Holdings).verdicts(needs, self._spread)[0] > 0 if needs else None

    def footprint(self, shape: Shape, row: int) -> Footprint | None:
        """Amounts add up all of a node's cards, so they are never exact."""
        needs, node = shape.constraints.cards, self.model.nodes.facts[row]
        if not (needs and node):
            return None
        cards = [card for card in node.cards if suits(card, needs)]
        uuids = frozenset(card.uuid for card in cards)
        tasks = self.model.nodes.tasks[row].values()
        holders = [task for task in tasks if any(share.uuid in uuids for share in shares_of(task))]
        kinds = tuple((card.slots, card.memory_mib) for card in cards)
        slots = self.model.nodes.cached((Footprint, needs, kinds), lambda: times(cards, needs, self._spread))
        return Footprint(uuids, uuids, slots, holders)

    def batch_node_order(self, task: Task, feasible: Mask) -> Scores | None:
        if not (needs := task.shape.constraints.cards):
            return None
        scores: Scores = self.model.index(Holdings).verdicts(needs, self._spread)[3].astype(np.float64)
        scores *= max(self.arguments.get(_WEIGHT, 1), 0)
        return scores

    def promise(self, task: Task, row: int) -> Promise | None:
        if not (needs := task.shape.constraints.cards):
            return None
        uses = self.model.index(Holdings).uses(row)
        found = choose(uses.values(), needs, self._spread)
        if isinstance(found, Shortfall):
            # It was put there unchecked. Its cards are checked before it binds.
            found = choose(uses_of(use.card for use in uses.values()).values(), needs)
        assert not isinstance(found, Shortfall), "the node is ruled out for the pod"
        return Promise(cards=found)

    def bind_ready(self, task: Task) -> Wait | None:
        needs, usage = task.shape.constraints.cards, task.node_usage
        if needs and usage and not self._fits(task, needs, Status.HELD) and not self._is_lost(task, needs):
            self.session.revisit_on((ROOM, usage.row), task.app)
            return Wait(Code.VICTIMS_LEAVING, self.model.nodes.names[usage.row])
        return None

    def bind(self, task: Task) -> Bind | Wait | None:
        return hand_over(self.session, task) if self.bears_on(task) else None

    def _fits(self, task: Task, needs: CardNeeds, *without: Status) -> bool:
        assert task.allocation
        row = self.model.nodes.row_of.get(task.allocation.node)
        return row is not None and still_fit(self.model.index(Holdings).uses(row, without), shares_of(task), needs)

    def _is_lost(self, task: Task, needs: CardNeeds) -> bool:
        """Other held tasks are checked in their turn."""
        return not self._fits(task, needs, Status.HELD, Status.LEAVING)

    def _promised(self, task: Task, needs: CardNeeds) -> list[Ruling]:
        """For a held task only its own cards matter: it would not get any others that are free."""
        if self._fits(task, needs):
            return []
        return [Ruling("vgpu_slots", self.model.nodes.present, curable=True, conflict=self._is_lost(task, needs))]

    def _never(self, needs: CardNeeds) -> list[Ruling]:
        masks: dict[str, Mask] = {}
        for row, node in enumerate(self.model.nodes.facts):
            if node and (cause := _unfit(node.cards, needs)):
                if cause not in masks:
                    masks[cause] = np.zeros(self.model.nodes.size, np.bool_)
                masks[cause][row] = True
        asked = " and ".join(f"{each.count} with {_memory(each)}{_and_cores(each)}" for each in needs.requests[:3])
        return [Ruling(cause, mask, asked if cause == "vgpu_size" else "") for cause, mask in masks.items()]

    def _short(self, needs: CardNeeds) -> Iterator[Ruling]:
        lacks, containers, free, _ = self.model.index(Holdings).verdicts(needs, self._spread)
        for lack in Lack:
            for container, request in enumerate(needs.requests):
                if (excluded := (lacks == lack) & (containers == container)).any():
                    cause, subject = _cause(lack, request, int(free[excluded].max()))
                    yield Ruling(cause, excluded, subject, (Holdings,), curable=True, personal=False, occupied=True)


def _unfit(cards: tuple[Card, ...], needs: CardNeeds) -> str:
    """Why these cards could not serve the pod even if they were idle."""
    if not cards:
        return "vgpu_none"
    if not isinstance(choose(uses_of(cards).values(), needs), Shortfall):
        return ""
    if any(card.mig for card in cards):
        return "vgpu_mig"
    suitable = sum(suits(card, needs) for card in cards)
    return "vgpu_kind" if suitable < min(len(cards), max(each.count for each in needs.requests)) else "vgpu_size"


def _cause(lack: Lack, request: CardRequest, free: int) -> tuple[str, str]:
    if lack is Lack.MEMORY:
        return "vgpu_memory", f"{_memory(request)} free (the next best has {free} MiB)"
    if lack is Lack.CORES:
        return "vgpu_cores", f"{max(request.cores, 1)}% of their cores free (the next best has {free}%)"
    return "vgpu_slots" if lack is Lack.SLOT else "vgpu_apart", ""


def _memory(request: CardRequest) -> str:
    return f"{request.memory_percent}% of their memory" if request.memory_percent else f"{request.memory_mib} MiB"


def _and_cores(request: CardRequest) -> str:
    return f" and {request.cores}% of their cores" if request.cores else ""


ALLOCATOR = SharedCards
NAME = "deviceshare"
