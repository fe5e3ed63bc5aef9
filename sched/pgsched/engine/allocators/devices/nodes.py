"""Works out each node's `ExtraAllocatable` from the devices that it reaches."""

from collections import Counter
from typing import Any

from pgsched.engine.allocators.devices.charges import Charges, dimension_of
from pgsched.engine.allocators.devices.matcher import Matcher
from pgsched.engine.allocators.devices.pools import DeviceId
from pgsched.engine.allocators.devices.supply import Supply
from pgsched.engine.framework.session import Session
from pgsched.model.cluster import Index, Model
from pgsched.model.devices import CLASS_PREFIX, IMPLICIT_PREFIX, DeviceClass
from pgsched.model.extras import ExtraAllocatable, ResourceAlias
from pgsched.model.nodes import Node
from pgsched.model.resources import Resources, add, less


class DeviceNodes(Index):
    kinds = (Node, DeviceClass, ExtraAllocatable)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._matcher, self._charges = model.index(Matcher), model.index(Charges)
        self._supplies: dict[str, dict[str, Supply]] = {}
        self._sharing: set[str] = set()
        """The nodes that reach a device which others may reach too."""
        self._shareable = Counter[tuple[str, str]]()
        """By class and dimension: how many nodes give it out in shares."""
        self._stale: set[str] = set()
        self._classes_changed = True

    def record_changed(self, old: Any, new: Any) -> None:
        if isinstance(old or new, DeviceClass):
            self._classes_changed = True
        elif isinstance(old or new, Node) or (new and new.key not in self._supplies):
            self._stale.add((old or new).key)

    def catch_up(self, session: Session) -> bool:
        """Returns whether devices count under other names now."""
        model, nodes = self.model, self.model.all(Node)
        changed, renamed = self._matcher.take_changed(), self._classes_changed
        stale = changed | self._stale | (nodes.keys() if renamed else set())
        if not (stale or renamed):
            return False
        self._stale, self._classes_changed = set(), False
        was_sharing = not self._sharing.isdisjoint(stale)
        for name in stale:
            self._follow_supplies(name)
        if was_sharing or not self._sharing.isdisjoint(stale):  # Another node may be the first to count a device now.
            stale |= self._sharing
        dimensions = self._dimensions()
        if dimensions != self._charges.dimensions:
            self._charges.dimensions, renamed = dimensions, True
        seen: dict[str, set[DeviceId]] = {}
        for name in sorted(stale | (self._supplies.keys() if renamed else set())):
            session.update(ExtraAllocatable, name, self._extra(name, seen))
        if renamed:
            self._alias(session)
        if changed or renamed:  # A device may suit other claims now, though the amounts are the same.
            model.nodes.outdate()
            for topic in (Node, *((Node, name) for name in sorted(changed))):
                model.signal(topic)
        return renamed

    def _follow_supplies(self, name: str) -> None:
        self._shareable -= _shareable_dimensions(self._supplies.pop(name, {}))
        self._sharing.discard(name)
        if name in self.model.all(Node) and (supplies := self._matcher.supply(self.model.nodes.row_of[name])):
            self._supplies[name] = supplies
            self._shareable += _shareable_dimensions(supplies)
            if any(supply.shared for supply in supplies.values()):
                self._sharing.add(name)

    def _dimensions(self) -> dict[str, frozenset[str]]:
        """By class: those that are given out in shares."""
        dimensions: dict[str, frozenset[str]] = {}
        for device_class, dimension in self._shareable:
            dimensions[device_class] = dimensions.get(device_class, frozenset()) | {dimension}
        return dimensions

    def _extra(self, name: str, seen: dict[str, set[DeviceId]]) -> ExtraAllocatable | None:
        """`seen` has the devices of each class that earlier nodes have added to the cluster's size."""
        if name not in self._supplies:
            return None
        node = self.model.all(Node)[name]
        offered: Resources = {}
        elsewhere: Resources = {}
        for device_class, supply in self._supplies[name].items():
            add(offered, amounts := self._charges.of_supply(device_class, supply))
            if supply.shared and node.ready and node.selected:
                counted = seen.setdefault(device_class, set())
                again = len(supply.shared & counted)
                add(elsewhere, {each: amount * again // supply.devices for each, amount in amounts.items()})
                counted |= supply.shared
        # Where a device plugin offers the same resource, both are taken to speak of the same devices.
        more = less(offered, node.allocatable)
        elsewhere = {each: min(amount, more[each]) for each, amount in elsewhere.items() if each in more}
        return ExtraAllocatable(name, more, elsewhere) if more else None

    def _alias(self, session: Session) -> None:
        aliases = {
            alias: resource
            for name in self.model.all(DeviceClass)
            for alias in (CLASS_PREFIX + name, IMPLICIT_PREFIX + name)
            if (resource := self._charges.resource(name)) != alias
        }
        for alias in sorted(aliases.keys() | self.model.all(ResourceAlias).keys()):
            session.update(ResourceAlias, alias, ResourceAlias(alias, aliases[alias]) if alias in aliases else None)
            for group in self.model.groups_naming(alias):
                session.touch(group.key)


def _shareable_dimensions(supplies: dict[str, Supply]) -> Counter[tuple[str, str]]:
    """One for each class and dimension."""
    return Counter({(name, dimension_of(each)) for name, supply in supplies.items() for each in supply.shareable})
