"""Host ports."""

from collections.abc import Iterator

from pgsched.engine.placement.filters.tally import Tally
from pgsched.engine.plugin import Ruling
from pgsched.model.cluster import Index, Model
from pgsched.model.constraints import ANY_ADDRESS, HostPort
from pgsched.model.tasks import NodeUsage, Task


class Ports(Index):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.users: dict[tuple[str, int], dict[str, Tally]] = {}
        """By protocol and port, then by address."""

    def stand_changed(self, task: Task, usage: NodeUsage, sign: int) -> None:
        for port in usage.shape.constraints.ports:
            addresses = self.users.setdefault((port.protocol, port.port), {})
            tally = addresses.setdefault(port.address, Tally())
            tally.add(usage.row, sign)
            if not tally.counts:
                del addresses[port.address]
                if not addresses:
                    del self.users[port.protocol, port.port]

    def rulings(self, wanted: tuple[HostPort, ...]) -> Iterator[Ruling]:
        for port in wanted:
            for address, tally in self.users.get((port.protocol, port.port), {}).items():
                if address == port.address or ANY_ADDRESS in (address, port.address):
                    taken = tally.by_row(self.model.nodes) > 0
                    yield Ruling("ports", taken, curable=True, conflict=True, personal=False)
