"""The pods that others are about to put on a given node: nominated ones, those tied to it, and DaemonSets' next."""

from collections import Counter

from pgsched.engine.placement.filters.node_traits import admits
from pgsched.model.cluster import Index, Model
from pgsched.model.constraints import HOSTNAME, only_node
from pgsched.model.multimap import Multimap
from pgsched.model.nodes import Node
from pgsched.model.pods import DaemonSet, Pod


class IncomingPods(Index):
    kinds = (Pod, Node, DaemonSet)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.changed: set[str] = set()
        """The names of the nodes whose incoming pods, or room for them, may have changed. The reader empties it."""
        self._pods = Multimap[str, str, Pod]()
        """By a node's name or hostname. A DaemonSet's template stands for its missing pod."""
        self._node_by_hostname: dict[str, str] = {}
        self._daemons: Counter[tuple[str, str]] = Counter()
        """How many pods each DaemonSet has on or for each node."""

    def to(self, node: Node) -> list[Pod]:
        pods = self._pods[node.key] | self._pods[node.labels.get(HOSTNAME, "")]
        return [pod for pod in pods.values() if admits(node, pod.constraints)]

    def record_changed(self, old: Pod | Node | DaemonSet | None, new: Pod | Node | DaemonSet | None) -> None:
        for record, sign in ((old, -1), (new, 1)):
            if type(record) is Pod:
                if record.daemon or (self._pods if record.node else not record.member):
                    self._count(record, sign)
            elif type(record) is Node:
                self._follow_node(record, sign)
            elif record and (sign > 0 or not new):
                for name in self.model.all(Node):
                    self._expect_daemon(record.key, name)

    def _count(self, pod: Pod, sign: int) -> None:
        target = pod.node or pod.nominated_node or only_node(pod.constraints.node_terms)
        if not target or pod.ended:
            return
        self.changed.add(self._node_by_hostname.get(target, target))
        if not (pod.node or pod.gated or pod.gone_by):
            if sign > 0:
                self._pods.add(target, pod.key, pod)
            else:
                self._pods.remove(target, pod.key)
        if pod.daemon_set:
            pair = f"{pod.namespace}/{pod.daemon_set}", target
            self._daemons[pair] += sign
            if not self._daemons[pair]:
                del self._daemons[pair]
            self._expect_daemon(*pair)

    def _follow_node(self, node: Node, sign: int) -> None:
        self.changed.add(node.key)
        if (hostname := node.labels.get(HOSTNAME, node.key)) != node.key:
            if sign > 0:
                self._node_by_hostname[hostname] = node.key
            else:
                self._node_by_hostname.pop(hostname, None)
        for key in self.model.all(DaemonSet):
            self._expect_daemon(key, node.key)

    def _expect_daemon(self, key: str, name: str) -> None:
        daemon_set, node = self.model.all(DaemonSet).get(key), self.model.all(Node).get(name)
        if daemon_set and node and (key, name) not in self._daemons and admits(node, daemon_set.template.constraints):
            self._pods.add(name, key, daemon_set.template)
        elif key in self._pods[name]:
            self._pods.remove(name, key)
        else:
            return
        self.changed.add(name)
