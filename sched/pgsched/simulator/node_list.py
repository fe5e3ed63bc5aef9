"""Makes up nodes, or reads them from CSV."""

from collections.abc import Mapping
from functools import partial
from typing import TextIO

from pgsched.model.constraints import HOSTNAME
from pgsched.model.nodes import Node
from pgsched.model.resources import PODS, Resources
from pgsched.simulator import BadInput, cells
from pgsched.simulator.cells import RESOURCES, Cell
from pgsched.simulator.columns import Layout, Sheet, Source
from pgsched.simulator.workload import GPU_MODEL, MOST_NODES, Workload

POD_SLOTS = 110
_NOT_RESOURCES = frozenset({"count", "gpu_model"})

NODES = Layout(
    "--node-columns",
    {"count": "count", **RESOURCES, PODS: PODS, "gpumodel": "gpu_model"},
    ("count", *RESOURCES.values()),
    lambda columns: [] if set(columns) - _NOT_RESOURCES - {PODS} else ["cpu", "memory", "gpu"],
)


def equal_nodes(first: int, size: int, allocatable: Resources, gpu_model: str = "") -> list[Node]:
    """Numbered from `first`, with names that a dump's nodes are unlikely to have."""
    if first + size > MOST_NODES:
        raise BadInput(f"at most {MOST_NODES:,} nodes can be simulated")
    labels = {GPU_MODEL: gpu_model} if gpu_model else {}
    allocatable = {name: amount for name, amount in {PODS: POD_SLOTS, **allocatable}.items() if amount}
    names = (f"simulated-{number:05}" for number in range(first, first + size))
    return [Node(name, allocatable, labels={HOSTNAME: name, **labels}) for name in names]


def read_node_list(file: TextIO, mapping: Mapping[str, Source]) -> Workload:
    """A cluster without pods."""
    sheet = Sheet(file, NODES, mapping)
    cluster = Workload(0, notes=sheet.notes("columns of the node list"))
    for row in sheet:
        size = sheet.read(row, "count", _count) if "count" in row.texts else 1
        model = sheet.read(row, "gpu_model", cells.word) if "gpu_model" in row.texts else ""
        offers = {
            name: sheet.read(row, name, partial(_amount, name)) for name in row.texts if name not in _NOT_RESOURCES
        }
        cluster.nodes += equal_nodes(len(cluster.nodes), size, offers, model)
    if not cluster.nodes:
        raise BadInput("there is no node below the header")
    return cluster


def _count(cell: Cell) -> int:
    return cells.whole(cell.number, 0, MOST_NODES)


def _amount(resource: str, cell: Cell) -> int:
    return cells.quantity(resource, cell.number)
