"""Which nodes can serve some claims, and with which devices."""

from collections.abc import Iterable
from typing import Any

from pgsched.engine.allocators.devices.answers import Answer, Takings
from pgsched.engine.allocators.devices.causes import Refusal
from pgsched.engine.allocators.devices.column import Column
from pgsched.engine.allocators.devices.extent import Extent
from pgsched.engine.allocators.devices.inventory import Inventory
from pgsched.engine.allocators.devices.ledger import DEVICES_FREED, Ledger
from pgsched.engine.allocators.devices.node_table import NodeTable
from pgsched.engine.allocators.devices.pools import PoolDevice
from pgsched.engine.allocators.devices.problem import Specs
from pgsched.engine.allocators.devices.report import Report, Reporter
from pgsched.engine.allocators.devices.selectors import Selectors
from pgsched.engine.allocators.devices.solution import Solution, solutions, uuids_of
from pgsched.engine.allocators.devices.supply import Supply, supply_of
from pgsched.engine.plugin import Ruling
from pgsched.model.cluster import ANY_ROOM, ROOM, Index, Model
from pgsched.model.device_claims import Allocated, AllocatedDevice
from pgsched.model.devices import DeviceClass, DeviceSlice, DeviceTaintRule
from pgsched.model.nodes import Mask, Node, Scores
from pgsched.model.resources import PODS

OFFERS = (DeviceSlice, DeviceClass, DeviceTaintRule)
"""The topics that may lift an obstacle, or make a node possible."""
_KEPT_TABLES = 128


class Matcher(Index):
    kinds = (*OFFERS, Node)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.decided = Ledger(self._decided_changed)
        """What planning counts as taken."""
        self.written = Ledger()
        """What the API server shows, or was asked to show."""
        self._selectors = Selectors()
        self._inventory = Inventory(model, self._selectors)
        self._tables: dict[Specs, NodeTable] = {}
        self._rows: dict[str, int] = {}
        """The model has forgotten a node's row by the time that it tells of its deletion."""
        self._changed: set[str] = set()

    def record_changed(self, old: Any, new: Any) -> None:
        record = new or old
        if isinstance(record, Node):
            self._node_changed(record.key, old, new)
        elif old == new:
            return
        elif isinstance(record, DeviceSlice):
            self._inventory.slice_changed(old, new)
        elif isinstance(record, DeviceTaintRule):
            for rule in filter(None, (old, new)):
                self._inventory.rule_changed(rule)
        else:
            self._class_changed(record.key)

    def drop_caches(self) -> None:
        self._tables.clear()

    def obstacle(self, specs: Specs, among: Mask | None = None) -> str:
        """Why no node will do, if a class or a selector is at fault. It is a clause, to follow a colon."""
        return self._table(specs).obstacle(among)

    def extent(self, specs: Specs, row: int) -> Extent | None:
        """None if the node could never serve the claims."""
        return self._table(specs).extent(row)

    def times(self, specs: Specs, row: int) -> int:
        """How many pods with such claims the node would serve if nothing were taken."""
        return self._table(specs).times(row)

    def impossible(self, specs: Specs) -> list[Ruling]:
        """The nodes that could not serve the claims even if nothing were taken."""
        return [
            Ruling(cause, mask, request, OFFERS, personal=False)
            for (cause, request), mask in _by_request(self._table(specs).never)
        ]

    def unavailable(self, specs: Specs) -> list[Ruling]:
        """The nodes that cannot now. The impossible ones are among them, with the same causes."""
        return [
            Ruling(cause, mask, request, OFFERS, curable=True, personal=False, occupied=True)
            for (cause, request), mask in _by_request(self._table(specs).not_now)
        ]

    def scores(self, specs: Specs) -> Scores:
        """Up to 100 for packing, and `EARLIER_ALTERNATIVE` for each alternative that is not fallen back to."""
        return self._table(specs).scores.copy()

    def outcomes(self, specs: Specs) -> list[tuple[Takings, Mask]]:
        """What the claims would take, with the nodes on which they would."""
        return self._table(specs).takings.masks()

    def choose(self, specs: Specs, row: int) -> tuple[Solution, ...] | None:
        """It takes what `outcomes` says. If it can, it avoids devices that are yet to be given back in `written`."""
        table, node = self._table(specs), self.model.nodes.names[row]
        if not (answer := table.chosen.get(row)):
            return None
        problem, views = table.rows[row]
        best = solutions(answer, views, node)
        if self.available(self.written, tuple(device for each in best for device in each.devices)):
            return best
        same = [[option] for option in dict.fromkeys(option for option, _ in answer.picks)]
        other = table.answers.search(problem, [view.usage(self.decided, self.written) for view in views], same)
        return solutions(other, views, node) if isinstance(other, Answer) and other.takings == answer.takings else best

    def overdrawn(self, ledger: Ledger, devices: Allocated) -> bool:
        """Of devices that the ledger counts: whether one is held twice, or exceeds a capacity or a counter."""
        self._refresh()
        return ledger.overdrawn(devices, self._inventory.pools)

    def available(self, ledger: Ledger, devices: Allocated) -> bool:
        """Of devices that the ledger does not count yet: whether it could without being overdrawn."""
        self._refresh()
        return ledger.available(devices, self._inventory.pools)

    def offered(self, devices: Allocated, specs: Specs) -> bool:
        """Whether all are still in a usable pool, without a taint that their request does not tolerate."""
        self._refresh()
        alternatives = [each for spec in specs for request in spec.requests for each in request.alternatives]
        for allocated in devices:
            pool = self._inventory.pools.get((allocated.driver, allocated.pool))
            entry = pool.devices.get(allocated.device) if pool and not pool.flaw else None
            if not entry or entry.device.unsupported:
                return False
            tolerations = [each.tolerations for each in alternatives if each.name == allocated.request] or [()]
            if all(map(entry.untolerated, tolerations)):
                return False
        return True

    def uuids(self, devices: Allocated) -> tuple[str, ...]:
        self._refresh()
        pools = (self._inventory.pools.get((each.driver, each.pool)) for each in devices)
        return uuids_of(
            [pool.devices.get(each.device) if pool else None for pool, each in zip(pools, devices, strict=True)]
        )

    def supply(self, row: int) -> dict[str, Supply]:
        """For the classes of which the node has devices. Tainted ones count, and so do those of unusable pools."""
        self._refresh()
        node, supplies = self.model.nodes.facts[row], {}
        if node and (views := self._inventory.views(node.key)):
            for name, device_class in sorted(self.model.all(DeviceClass).items()):
                selected = [(view, view.select(self._selectors, device_class.selectors).devices) for view in views]
                if any(bits for _, bits in selected) and not device_class.unsupported:
                    supplies[name] = supply_of(selected, node.allocatable.get(PODS, 0))
        return supplies

    def take_changed(self) -> set[str]:
        """The nodes whose devices or supply may have changed since the last call. Some may have gone."""
        self._refresh()
        changed, self._changed = self._changed, set()
        return changed

    def report(self, specs: Specs, row: int) -> Report:
        """The node's answer under `decided`, and what each alternative finds there."""
        table, classes = self._table(specs), self.model.all(DeviceClass)
        views = self._inventory.views(self.model.nodes.names[row])
        reporter = Reporter(views, self._selectors, self.decided)
        alternatives = tuple(
            reporter.report(claim, request.name, each, classes.get(each.device_class))
            for claim, spec in enumerate(specs)
            for request in spec.requests
            for each in request.alternatives
        )
        return Report(table.not_now[row], table.never[row] is not None, alternatives)

    def devices_on(self, row: int) -> list[tuple[PoolDevice, str]]:
        """All that the node reaches, by driver and pool, each with its pool's flaw: `incomplete`, `invalid` or none."""
        self._refresh()
        views = self._inventory.views(self.model.nodes.names[row])
        return [(entry, view.pool.flaw) for view in views for entry in view.devices]

    def _table(self, specs: Specs) -> NodeTable:
        self._refresh()
        table = self._tables.pop(specs, None)
        if table is None:
            table = NodeTable(specs, self.model, self._inventory, self._selectors, self.decided)
            if len(self._tables) >= _KEPT_TABLES:
                del self._tables[next(iter(self._tables))]
        table.refresh()
        self._tables[specs] = table
        return table

    def _refresh(self) -> None:
        if changed := self._inventory.refresh():
            self._changed |= changed
            self._outdate(changed)

    def _outdate(self, names: Iterable[str]) -> None:
        rows = [self._rows[name] for name in names if name in self._rows]
        for table in self._tables.values():
            table.devices_changed.update(rows)

    def _node_changed(self, name: str, old: Node | None, new: Node | None) -> None:
        if new:
            self._rows[name] = self.model.nodes.row_of[name]
        if not (old and new and old.labels == new.labels and old.selected == new.selected):
            self._inventory.node_changed(name)
            self._outdate((name,))
        if old and new and old.allocatable.get(PODS) != new.allocatable.get(PODS) and self._inventory.views(name):
            self._changed.add(name)
        if not new:
            del self._rows[name]

    def _class_changed(self, name: str) -> None:
        self._tables.clear()
        self._changed |= self._inventory.nodes()
        for rule in self.model.all(DeviceTaintRule).values():
            if rule.device_class == name:
                self._inventory.rule_changed(rule)

    def _decided_changed(self, device: AllocatedDevice, sign: int) -> None:
        for view in self._inventory.views_affected((device.driver, device.pool), device.device):
            # No table has read a usage that is out of date already.
            if view.decided is not None:
                view.decided = None
                rows = [self._rows[name] for name in view.nodes if name in self._rows]
                for table in self._tables.values():
                    table.usage_changed.update(rows)
            # As room, it is counted once for all sleepers of a shape. A topic would have each of them tried.
            for name in sorted(view.nodes & self._rows.keys()) if sign < 0 else ():
                self.model.signal((ROOM, self._rows[name]))
        if sign < 0:
            self.model.signal(ANY_ROOM)
            self.model.signal(DEVICES_FREED)


def _by_request(column: Column[Refusal]) -> Iterable[tuple[tuple[str, str], Mask]]:
    merged: dict[tuple[str, str], Mask] = {}
    for refusal, mask in column.masks():
        key = refusal.cause, refusal.request
        merged[key] = merged[key] | mask if key in merged else mask
    return merged.items()
