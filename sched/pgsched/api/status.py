"""Who leads, and how much there is to do."""

from pgsched.api.call import Call, Context
from pgsched.store import queries


class Status(Call[queries.Status], frozen=True):
    def answer(self, context: Context) -> queries.Status:
        return queries.read_status(context.connection)
