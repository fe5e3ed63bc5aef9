"""A model with nothing in it but nodes, devices and their matcher."""

from devices.builders import MIG_CLASS, device_class
from pgsched.engine.allocators.devices.matcher import Matcher
from pgsched.model.cluster import Model
from pgsched.model.device_claims import Allocated
from pgsched.model.device_requests import ClaimSpec
from pgsched.model.devices import DeviceSlice
from pgsched.model.nodes import Mask, Node
from pgsched.model.records import Changes, Record


def node(name: str, **labels: str) -> Node:
    return Node(name, {"pods": 110}, labels=labels)


class Matching:
    """The node `n`, and any that a slice names, exist without being given."""

    def __init__(self, *records: Record) -> None:
        self.model = Model()
        self.matcher = self.model.index(Matcher)
        names = {"n", *(each.node for each in records if isinstance(each, DeviceSlice) and each.node)}
        self.put(device_class(), device_class(MIG_CLASS, "mig"), *map(node, sorted(names)), *records)

    def put(self, *records: Record) -> None:
        self.model.apply(Changes.of(records))

    def drop(self, record: Record) -> None:
        self.model.apply(Changes(drops=[(type(record), record.key)]))

    def row(self, name: str = "n") -> int:
        return self.model.nodes.row_of[name]

    def names(self, mask: Mask) -> set[str]:
        return {name for name, row in self.model.nodes.row_of.items() if mask[row]}

    def devices(self, *specs: ClaimSpec, on: str = "n") -> Allocated:
        return tuple(device for each in self.matcher.choose(specs, self.row(on)) or () for device in each.devices)

    def answer(self, *specs: ClaimSpec, on: str = "n") -> str:
        """The devices' names, or the cause. One that holds even with nothing taken starts with `never`."""
        for prefix, rulings in (("never ", self.matcher.impossible(specs)), ("", self.matcher.unavailable(specs))):
            for ruling in rulings:
                if ruling.excluded[self.row(on)]:
                    assert self.matcher.choose(specs, self.row(on)) is None
                    return prefix + ruling.cause.removeprefix("device_")
        return " ".join(device.device for device in self.devices(*specs, on=on))

    def take(self, *specs: ClaimSpec, on: str = "n") -> str:
        answer = self.answer(*specs, on=on)
        self.matcher.decided.add(self.devices(*specs, on=on), 1)
        return answer

    def best_node(self, *specs: ClaimSpec) -> str:
        return self.model.nodes.names[self.matcher.scores(specs).argmax()]
