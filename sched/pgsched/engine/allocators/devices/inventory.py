"""Which pools there are, and which of their devices each node reaches. Changes are noted, and followed on demand."""

from collections.abc import Iterator
from functools import partial

from pgsched.engine.allocators.devices.layout import Layout, lay_out
from pgsched.engine.allocators.devices.pool_view import PoolView
from pgsched.engine.allocators.devices.pools import Pool, PoolId
from pgsched.engine.allocators.devices.selectors import Selectors
from pgsched.engine.allocators.reach import rows_within
from pgsched.model.cluster import Model
from pgsched.model.constraints import matches_any
from pgsched.model.devices import Device, DeviceClass, DeviceSlice, DeviceTaintRule
from pgsched.model.multimap import Multimap
from pgsched.model.nodes import Node
from pgsched.model.taints import REPELLING_EFFECTS, Taint
from pgsched.model.volumes import Reach

_KEPT_LAYOUTS = 1024

_ViewKey = tuple[str, tuple[Reach, ...]]
"""The node, if the pool has devices that are local to it, and the pool's selectors that match it."""


class Inventory:
    def __init__(self, model: Model, selectors: Selectors) -> None:
        self._model, self._selectors = model, selectors
        self.pools: dict[PoolId, Pool] = {}
        self._slices: Multimap[PoolId, str, DeviceSlice] = Multimap()
        self._local: Multimap[str, PoolId, Pool] = Multimap()
        self._remote: dict[PoolId, Pool] = {}
        self._views: Multimap[PoolId, _ViewKey, PoolView] = Multimap()
        self._by_node: Multimap[str, PoolId, _ViewKey] = Multimap()
        self._layouts: dict[Layout, Layout] = {}
        self._stale_pools: set[PoolId] = set()
        self._stale_nodes: set[str] = set()

    def slice_changed(self, old: DeviceSlice | None, new: DeviceSlice | None) -> None:
        if old:
            self._slices.remove((old.driver, old.pool), old.key)
        if new:
            self._slices.add((new.driver, new.pool), new.key, new)
        self._stale_pools.update((each.driver, each.pool) for each in (old, new) if each)

    def rule_changed(self, rule: DeviceTaintRule) -> None:
        self._stale_pools.update(pool for pool in self.pools if _covers(rule, pool))

    def node_changed(self, name: str) -> None:
        if self.pools:
            self._stale_nodes.add(name)

    def nodes(self) -> set[str]:
        """Those that reach a device."""
        return set(self._by_node)

    def views(self, node: str) -> list[PoolView]:
        return [self._views[pool][key] for pool, key in sorted(self._by_node[node].items())]

    def views_affected(self, pool_id: PoolId, device: str) -> list[PoolView]:
        """Those whose usage depends on whether this device is taken."""
        pool, views = self.pools.get(pool_id), self._views[pool_id]
        if not (pool and (entry := pool.devices.get(device))):
            return []
        if entry.draws:
            return list(views.values())
        if entry.node:
            key = self._by_node[entry.node].get(pool_id)
            return [views[key]] if key else []
        return [view for (_, reaches), view in views.items() if entry.reach in reaches]

    def refresh(self) -> set[str]:
        """Follow the changes, and return the nodes whose devices are now different."""
        changed: set[str] = set()
        if not (self._stale_pools or self._stale_nodes):
            return changed
        for name in self._stale_nodes:
            changed.update(self._follow_node(name))
        for pool_id in sorted(self._stale_pools):
            changed.update(self._drop_pool(pool_id), self._add_pool(pool_id))
        self._stale_nodes, self._stale_pools = set(), set()
        return changed

    def _follow_node(self, name: str) -> Iterator[str]:
        node, old, new = self._model.all(Node).get(name), self._by_node[name], {}
        for pool_id, pool in (self._local[name] | self._remote).items() if node else ():
            reaches = tuple(reach for reach in pool.remote if node and matches_any(reach, node.label))
            if reaches or name in pool.local:
                new[pool_id] = name if name in pool.local else "", reaches
        if old == new:
            return
        for pool_id, key in list(old.items()):
            self._by_node.remove(name, pool_id)
            (nodes := self._views[pool_id][key].nodes).remove(name)
            if not nodes:
                self._views.remove(pool_id, key)
        for pool_id, key in new.items():
            self._attach(name, self.pools[pool_id], key)
        yield name

    def _drop_pool(self, pool_id: PoolId) -> list[str]:
        if pool := self.pools.pop(pool_id, None):
            self._remote.pop(pool_id, None)
            for name in pool.local:
                self._local.remove(name, pool_id)
        names = [name for view in self._views.pop(pool_id, {}).values() for name in view.nodes]
        for name in names:
            self._by_node.remove(name, pool_id)
        return names

    def _add_pool(self, pool_id: PoolId) -> list[str]:
        if not (slices := self._slices[pool_id]):
            return []
        rules = [rule for _, rule in sorted(self._model.all(DeviceTaintRule).items()) if _covers(rule, pool_id)]
        pool = self.pools[pool_id] = Pool(slices.values(), partial(self._taints, rules, pool_id[0]))
        reached: dict[str, list[Reach]] = {name: [] for name in pool.local if name in self._model.all(Node)}
        for name in pool.local:
            self._local.add(name, pool_id, pool)
        for reach in pool.remote:
            self._remote[pool_id] = pool
            for row in rows_within(self._model.nodes, reach).tolist():
                reached.setdefault(self._model.nodes.names[row], []).append(reach)
        for name, reaches in reached.items():
            self._attach(name, pool, (name if name in pool.local else "", tuple(reaches)))
        return list(reached)

    def _attach(self, name: str, pool: Pool, key: _ViewKey) -> None:
        if key not in self._views[pool.id]:
            devices = [*pool.local.get(key[0], ()), *(each for reach in key[1] for each in pool.remote[reach])]
            layout, counters = lay_out(pool, devices)
            if len(self._layouts) >= _KEPT_LAYOUTS:
                self._layouts.clear()
            self._views.add(pool.id, key, PoolView(pool, devices, self._layouts.setdefault(layout, layout), counters))
        self._views[pool.id][key].nodes.add(name)
        self._by_node.add(name, pool.id, key)

    def _taints(self, rules: list[DeviceTaintRule], driver: str, device: Device) -> tuple[Taint, ...]:
        return tuple(rule.taint for rule in rules if self._selects(rule, driver, device))

    def _selects(self, rule: DeviceTaintRule, driver: str, device: Device) -> bool:
        if rule.device not in ("", device.name):
            return False
        expressions = rule.selectors
        if rule.device_class:
            if not (device_class := self._model.all(DeviceClass).get(rule.device_class)):
                return False
            expressions = device_class.selectors + expressions
        # What Kubernetes compiles and we cannot may well select the device, which is then not to be used.
        selectors = self._selectors
        return all(selectors.get(each).error or selectors.test(each, driver, device) is True for each in expressions)


def _covers(rule: DeviceTaintRule, pool: PoolId) -> bool:
    return rule.taint.effect in REPELLING_EFFECTS and rule.driver in ("", pool[0]) and rule.pool in ("", pool[1])
