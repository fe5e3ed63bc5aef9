"""The queue tree, with each queue's use."""

from typing import NamedTuple

from pgsched.api import arguments
from pgsched.api.call import Call, Context, Permission
from pgsched.explain.budgets import Standing, standings
from pgsched.explain.queues import QueueUse, tree


class Tree(NamedTuple):
    root: QueueUse
    path: str
    """Of the queue that was asked about."""
    budgets: list[Standing]


class Queues(Call[Tree], frozen=True):
    needs = Permission.READ

    queue: str = "root"

    def answer(self, context: Context) -> Tree:
        root = tree(context.connection)
        budgets = standings(context.connection, context.now, {use.path for use in root.walk()})
        return Tree(root, arguments.queue_path(context.connection, self.queue), budgets)
