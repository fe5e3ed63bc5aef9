"""YuniKorn's REST reads, under its paths and with its field names."""

from pgsched.web.yunikorn.endpoints import health_route, routes, validation_route

__all__ = ["health_route", "routes", "validation_route"]
