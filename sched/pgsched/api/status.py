"""Who leads, and how much there is to do."""

from pgsched.api.call import Call, Context
from pgsched.store.reads import status


class Status(Call[status.Status], frozen=True):
    def answer(self, context: Context) -> status.Status:
        return status.read(context.connection)
