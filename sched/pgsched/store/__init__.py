"""PostgreSQL: tables, the change feed, leadership, the outbox and history. All SQL lives here."""


class Unusable(Exception):
    """The database cannot serve pgsched until someone acts. The message names the cause and the remedy."""


class Deposed(Exception):
    """This replica no longer leads. Nothing of the transaction was committed."""
