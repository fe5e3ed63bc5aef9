"""The tree that HyperNodes form, and the HyperNode that holds each node at each tier."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from math import inf

from msgspec.structs import replace

from pgsched.model.constraints import Labels, Selector, matches
from pgsched.model.levels import MOST_LEVELS, HyperNode, tier_level, tier_of
from pgsched.model.nodes import Node
from pgsched.model.patterns import PatternError, Patterns


class Tiers:
    """A fault spoils its tier and those above. Those below stay in use."""

    def __init__(
        self, hyper_nodes: Mapping[str, HyperNode], nodes: Collection[str], earlier: Tiers | None = None
    ) -> None:
        """`earlier` spares it searching the same names for the same patterns."""
        self.patterns: Patterns | None = earlier.patterns if earlier else None
        self._by_pattern: dict[str, list[str]] = {}
        self._all = dict(sorted(hyper_nodes.items()))
        self._parent: dict[str, str] = {}
        self._holders: dict[str, tuple[Labels, list[HyperNode]]] = {}
        self._numbers = sorted({each.tier for each in self._all.values()})
        self._named = {each.tier_name: each.tier for each in sorted(self._all.values(), key=lambda each: -each.tier)}
        self._spoilt, self._fault = min([*self._faults(), *self._search(nodes)], default=(inf, ""))
        self.levels = tuple(tier_level(tier) for tier in reversed(self._numbers) if tier < self._spoilt)
        """Those that are sound, widest first."""

    def level(self, tier: int | str) -> str:
        """The widest that is no higher than this. Empty if there is none, or if this is above them all."""
        number = self._named.get(tier, -1) if isinstance(tier, str) else tier
        below = [each for each in self._numbers if each <= number < self._spoilt]
        return tier_level(below[-1]) if below and number <= self._numbers[-1] else ""

    def lacking(self, tier: int | str) -> str:
        """Why a gang cannot be kept within this tier. One above them all holds every node."""
        if not self._all:
            return "pgsched sees no HyperNodes"
        number = self._named.get(tier) if isinstance(tier, str) else tier
        if number is None:
            return "no HyperNode has that tierName"
        if number < self._numbers[0]:
            return f"the lowest tier of HyperNodes is {self._numbers[0]}"
        return self._fault if self._spoilt <= number <= self._numbers[-1] else ""

    def title(self, level: str) -> str:
        """Such as `tier 2 (spine)`. A label stays as it is."""
        name = min((name for name, tier in self._named.items() if name and tier == tier_of(level)), default="")
        return f"{level} ({name})" if name else level

    def domains(self, level: str, nodes: Iterable[Node | None]) -> list[str | None]:
        """For each node, the highest HyperNode above it that is of this tier or a lower one."""
        tier = tier_of(level)
        assert isinstance(tier, int)
        tops = {name: self._top(each, tier) for name, each in self._all.items() if each.tier <= tier}
        known, self._holders = self._holders, {}
        found: list[str | None] = []
        for node in nodes:
            if node is None:
                found.append(None)
                continue
            labels, holders = known.get(node.key) or (None, [])
            if labels is not node.labels and labels != node.labels:
                holders = self._holding(node)
            self._holders[node.key] = node.labels, holders
            above = [tops[each.key] for each in holders if each.key in tops]
            found.append(min(above)[1] if above else None)
        return found

    def with_copies(self, originals: Mapping[str, Node]) -> list[HyperNode]:
        """Those that must change for new nodes, by name, to be where their originals are."""
        added: dict[str, list[str]] = defaultdict(list)
        for name, original in originals.items():
            for holder in self._holding(original):
                added[holder.key].append(name)
        return [replace(self._all[key], nodes=(*self._all[key].nodes, *names)) for key, names in added.items()]

    def _top(self, start: HyperNode, tier: int) -> tuple[int, str]:
        """As a sort key: a node that two HyperNodes claim goes to the higher, and then by name."""
        top = start
        while (parent := self._all.get(self._parent.get(top.key, ""))) and parent.tier <= tier:
            top = parent
        return -top.tier, top.key

    def _holding(self, node: Node) -> list[HyperNode]:
        names = [*self._by_node.get(node.key, ()), *self._by_pattern.get(node.key, ())]
        for label in (None, *node.labels.items()):
            names += [name for name, selector in self._by_label.get(label, ()) if matches(selector, node.labels)]
        return [self._all[name] for name in names]

    @cached_property
    def _by_node(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for each in self._all.values():
            for node in each.nodes:
                found[node].append(each.key)
        return found

    @cached_property
    def _by_label(self) -> dict[tuple[str, str] | None, list[tuple[str, Selector]]]:
        """Each selector under the labels of which it needs one, so that a node is not tried against every rack."""
        found: dict[tuple[str, str] | None, list[tuple[str, Selector]]] = defaultdict(list)
        for each in self._all.values():
            for selector in each.selectors:
                listing = next((term for term in reversed(selector) if term.operator == "In"), None)
                for label in [(listing.key, value) for value in listing.values] if listing else [None]:
                    found[label].append((each.key, selector))
        return found

    def _faults(self) -> Iterator[tuple[float, str]]:
        """Each with the lowest tier that it spoils. It links the tree on the way."""
        for tier in self._numbers[MOST_LEVELS : MOST_LEVELS + 1]:
            yield tier, f"HyperNodes have {len(self._numbers)} tiers, and the limit is {MOST_LEVELS}"
        for each in sorted(self._all.values(), key=lambda each: each.tier):
            if each.invalid:
                yield each.tier, f"HyperNode {each.key}: {each.invalid}"
            for child in filter(self._all.__contains__, each.children):
                if (first := self._parent.setdefault(child, each.key)) != each.key:
                    yield each.tier, f"HyperNode {child} is a member of both {first} and {each.key}"
        yield from self._cycles()

    def _search(self, nodes: Collection[str]) -> list[tuple[float, str]]:
        """Finds the nodes that patterns name, and returns the fault if it cannot."""
        owners = [each for each in self._all.values() for _ in each.patterns]
        texts = [pattern for each in self._all.values() for pattern in each.patterns]
        if not texts:
            self.patterns = None
            return []
        try:
            if not self.patterns or self.patterns.patterns != texts:
                self.patterns = Patterns(texts)
            found = self.patterns.search(nodes)
        except PatternError as error:
            return [(min(each.tier for each in owners), f"the patterns of all HyperNodes: {error}")]
        self._by_pattern = {node: [owners[place].key for place in places] for node, places in found.items()}
        return []

    def _cycles(self) -> Iterator[tuple[float, str]]:
        seen: set[str] = set()
        for name in self._all:
            path: list[str] = []
            while name and name not in seen:
                seen.add(name)
                path.append(name)
                name = self._parent.get(name, "")
            if name in path:
                ring = path[path.index(name) :]
                # A lower tier never follows the whole ring.
                yield (
                    max(self._all[each].tier for each in ring),
                    f"HyperNode {min(ring)} is a member of itself, in a cycle",
                )
