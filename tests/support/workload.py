"""A workload that fits exactly."""

from collections import Counter

from pgsched.sandbox import objects as k
from support import eventually


class Workload:
    """Adds pods with just enough new nodes for them, so that any room given twice or lost shows."""

    def __init__(self, cluster, sql):
        self._cluster, self._sql = cluster, sql
        self._waves = self._pods = 0

    def add(self, nodes=2):
        self._waves += 1
        self._pods += 4 * nodes
        self._cluster.create(*(k.node(f"w{self._waves}-n{index}", cpu=4) for index in range(nodes)))
        self._cluster.create(*k.pods(f"w{self._waves}", 4 * nodes, cpu=1))

    def settles(self):
        eventually(lambda: len(self._cluster.placements()), "every pod is bound", 60, equals=self._pods)
        placed = self._cluster.placements()
        assert set(Counter(placed.values()).values()) == {4}
        live = "SELECT pod, node FROM audit.placements WHERE bound_at IS NOT NULL AND released_at IS NULL"
        eventually(lambda: dict(self._sql(live)), "the database agrees", equals=placed)
