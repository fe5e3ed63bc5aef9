"""The queue tree, with each queue's use."""

from typing import NamedTuple

from pgsched.api import arguments
from pgsched.api.call import Call, Context
from pgsched.explain.queues import QueueUse, tree


class Tree(NamedTuple):
    root: QueueUse
    path: str
    """Of the queue that was asked about."""


class Queues(Call[Tree], frozen=True):
    queue: str = "root"

    def answer(self, context: Context) -> Tree:
        return Tree(tree(context.connection), arguments.queue_path(context.connection, self.queue))
