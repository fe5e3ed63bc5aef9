"""Who has what of each node's cards. It is first built when a pod asks for one."""

from collections.abc import Collection

from pgsched.engine.allocators.row_tables import RowTables
from pgsched.engine.allocators.vgpu.cards import CardUse, Shares, Shortfall, choose, score, uses_of
from pgsched.model.cluster import Index, Model
from pgsched.model.multimap import Multimap
from pgsched.model.nodes import Amounts
from pgsched.model.pods import Pod
from pgsched.model.tasks import NodeUsage, Status, Task
from pgsched.model.vgpu import CardNeeds


def shares_of(task: Task) -> Shares:
    """The promise comes first, since a pod's owner can edit what the pod says."""
    promise = task.allocation and task.allocation.promise
    return (promise.cards if promise else ()) or task.pod.cards


class Holdings(Index):
    kinds = (Pod,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.untaken = Multimap[str, str, Pod]()
        """By node and UID: the pods that the device plugin has not taken, also those that have ended."""
        self._tables = RowTables(model.nodes)

    def uses(self, row: int, without: Collection[Status] = ()) -> dict[str, CardUse]:
        nodes = self.model.nodes
        tasks = (task for task in nodes.tasks[row].values() if task.status not in without)
        node = nodes.facts[row]
        return uses_of(node.cards if node else (), ((task.pod.app, shares_of(task)) for task in tasks))

    def verdicts(self, needs: CardNeeds, spread: bool) -> Amounts:
        """Four arrays: the fields of each node's `Shortfall`, which are 0 where the pod fits, and its score."""

        def judge(row: int) -> tuple[int, ...]:
            node = self.model.nodes.facts[row]
            uses = self.uses(row) if node and node.cards else {}
            found = choose(uses.values(), needs, spread)
            return (*found, 0) if isinstance(found, Shortfall) else (0, 0, 0, score(uses, found, spread))

        return self._tables.get((needs, spread), 4, judge)

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        if (usage.promise and usage.promise.cards) or task.pod.cards:
            self._tables.outdate((usage.row,))

    def record_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.handover_turn is not None:
            self.untaken.remove(old.node, old.key)
        if new and new.handover_turn is not None:
            self.untaken.add(new.node, new.key, new)
        if old and new and old.cards != new.cards:
            self._tables.outdate_node(new.node)
            if old.cards:
                self.model.signal(Holdings)
