"""YuniKorn's REST reads, under its paths and with its field names."""

from pgsched.web.yunikorn.endpoints import open_routes, routes

__all__ = ["open_routes", "routes"]
