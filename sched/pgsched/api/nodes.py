"""What each node offers, and how much of it is taken."""

from typing import NamedTuple

from pgsched.api.call import Call, Context
from pgsched.explain.nodes import NodeUse, main_resources, uses


class NodeList(NamedTuple):
    nodes: list[NodeUse]
    main_resources: list[str]


class Nodes(Call[NodeList], frozen=True):
    name: str = ""

    def answer(self, context: Context) -> NodeList:
        found = uses(context.connection, self.name)
        return NodeList(found, main_resources(context.connection, found))
