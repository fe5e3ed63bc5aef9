"""Kubernetes' filters, the slow and plain way: one pod on one node, by looking at every other pod."""

from pgsched.model.constraints import matches
from pgsched.model.nodes import Node
from pgsched.model.objects import Namespace
from pgsched.model.pods import Pod
from pgsched.model.taints import Taint


class Reference:
    def __init__(self, model):
        self.nodes, self.namespaces = model.all(Node), model.all(Namespace)
        self.pods = [pod for pod in model.all(Pod).values() if pod.node in self.nodes and not pod.ended]

    def fitting(self, pod):
        checks = self.room, self.open, self.tolerated, self.selected, self.ports, self.near, self.apart, self.spread
        return {name for name, node in self.nodes.items() if all(check(pod, node) for check in checks)}

    def room(self, pod, node):
        there = [pod, *(other for other in self.pods if other.node == node.key)]
        return all(sum(each.requests.get(name, 0) for each in there) <= node.allocatable[name] for name in pod.requests)

    def open(self, pod, node):
        return not node.cordoned or self.tolerates(pod, Taint("node.kubernetes.io/unschedulable", "NoSchedule"))

    def tolerated(self, pod, node):
        return all(taint.effect == "PreferNoSchedule" or self.tolerates(pod, taint) for taint in node.taints)

    def tolerates(self, pod, taint):
        return any(toleration.tolerates(taint) for toleration in pod.constraints.tolerations)

    def selected(self, pod, node):
        terms = pod.constraints.node_terms
        return terms is None or any(all(each.accepts(node.label(each.key)) for each in term) for term in terms)

    def ports(self, pod, node):
        return not any(
            (mine.port, mine.protocol) == (theirs.port, theirs.protocol)
            and (mine.address == theirs.address or "0.0.0.0" in (mine.address, theirs.address))
            for other in self.pods
            if other.node == node.key
            for theirs in other.constraints.ports
            for mine in pod.constraints.ports
        )

    def near(self, pod, node):
        terms = pod.constraints.near
        if any(term.topology_key not in node.labels for term in terms):
            return False
        wanted = [other for other in self.pods if all(self.covers(term, other) for term in terms)]
        if not any(term.topology_key in self.nodes[other.node].labels for other in wanted for term in terms):
            return all(self.covers(term, pod) for term in terms)
        return all(any(self.beside(other, node, term.topology_key) for other in wanted) for term in terms)

    def apart(self, pod, node):
        return not any(
            self.covers(term, target) and self.beside(other, node, term.topology_key)
            for other in self.pods
            for owner, target in ((pod, other), (other, pod))
            for term in owner.constraints.apart
        )

    def spread(self, pod, node):
        hard = [rule for rule in pod.constraints.spreads if rule.hard]
        if any(rule.topology_key not in node.labels for rule in hard):
            return False
        for rule in hard:
            counts = {}
            for each in self.nodes.values():
                if (
                    all(other.topology_key in each.labels for other in hard)
                    and (not rule.honor_affinity or self.selected(pod, each))
                    and (not rule.honor_taints or self.tolerated(pod, each))
                ):
                    value = each.labels[rule.topology_key]
                    counts[value] = counts.get(value, 0) + sum(
                        (other.node, other.namespace, other.gone_by) == (each.key, rule.namespace, None)
                        and matches(rule.selector, other.labels)
                        for other in self.pods
                    )
            least = min(counts.values()) if len(counts) >= rule.min_domains else 0
            here = counts.get(node.labels[rule.topology_key], 0) + matches(rule.selector, pod.labels)
            if here - least > rule.max_skew:
                return False
        return True

    def covers(self, term, pod):
        namespace = self.namespaces.get(pod.namespace)
        chosen = term.namespace_selector is not None and matches(
            term.namespace_selector, namespace.labels if namespace else {}
        )
        return (chosen or pod.namespace in term.namespaces) and matches(term.selector, pod.labels)

    def beside(self, other, node, key):
        return key in node.labels and self.nodes[other.node].labels.get(key) == node.labels[key]
