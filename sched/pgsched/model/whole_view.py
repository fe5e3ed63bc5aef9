"""All nodes, to be scored. Every new shape is, so the arrays are kept, and corrected as pods come and go."""

from pgsched.model.nodes import Amounts, Nodes, NodeView

_MOST_CORRECTED = 8


def whole_view(nodes: Nodes) -> "WholeView":
    view = nodes.cached(WholeView, lambda: WholeView(nodes))
    view.catch_up()
    return view


class WholeView(NodeView):
    def __init__(self, nodes: Nodes) -> None:
        super().__init__(nodes, slice(None), nodes.size)
        self._exact_free: dict[str, Amounts] = {}
        self._log, self._seen = nodes.touched, len(nodes.touched)

    def exact_free(self, resource: str) -> Amounts:
        if resource not in self._exact_free:
            if resource not in self._nodes.allocatable:
                return self._nodes.allocatable.zeros
            self._exact_free[resource] = self._nodes.allocatable[resource] - self._nodes.used[resource]
        return self._exact_free[resource]

    def catch_up(self) -> None:
        nodes, log = self._nodes, self._nodes.touched
        if log is not self._log or len(log) - self._seen > _MOST_CORRECTED:
            self._exact_free, self._used, self._free = {}, {}, {}
        else:
            for row in log[self._seen :]:
                for resource, exact in self._exact_free.items():
                    exact[row] = nodes.allocatable[resource].item(row) - nodes.used[resource].item(row)
                for resource, used in self._used.items():
                    used[row] = nodes.used[resource].item(row)
                for resource, free in self._free.items():
                    free[row] = self._allocatable[resource].item(row) - self._used[resource].item(row)
        self._log, self._seen = log, len(log)
