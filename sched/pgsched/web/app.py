"""What each listener serves."""

from fastapi import FastAPI

from pgsched.web import probes
from pgsched.web.server import Site


def probe_app(site: Site) -> FastAPI:
    """For --probe-listen."""
    app = FastAPI(openapi_url=None)
    app.include_router(probes.router(site.vitals))
    return app


def main_app(site: Site) -> FastAPI:
    """For --listen."""
    return probe_app(site)
