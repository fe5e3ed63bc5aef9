"""What each node offers, and how much of it is taken."""

from typing import NamedTuple

from pgsched.api.call import Call, Context, Permission
from pgsched.explain.drains import DrainStatus, statuses
from pgsched.explain.nodes import NodeUse, main_resources, uses


class NodeList(NamedTuple):
    nodes: list[NodeUse]
    main_resources: list[str]
    drains: list[DrainStatus]


class Nodes(Call[NodeList], frozen=True):
    needs = Permission.READ

    name: str = ""

    def answer(self, context: Context) -> NodeList:
        found = uses(context.connection, self.name)
        drains = statuses(context.connection, context.viewer, self.name)
        return NodeList(found, main_resources(context.connection, found), drains)
