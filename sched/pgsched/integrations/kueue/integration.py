"""Kueue admits and never binds. pgsched reads what it leaves on pods, and writes none of its objects."""

from pgsched.integrations.registry import Integration


class Kueue(Integration):
    pass


INTEGRATION = Kueue
