"""What each listener serves."""

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from pgsched.web import login, pages, probes, problems, render, yunikorn
from pgsched.web.access import Doorkeeper
from pgsched.web.gate import Reader
from pgsched.web.guard import Guard
from pgsched.web.metrics import Metrics
from pgsched.web.server import Site


def probe_app(site: Site) -> FastAPI:
    """For --probe-listen."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.include_router(probes.router(site.vitals))
    metrics = Metrics(site)
    for path in ("/metrics", "/ws/v1/metrics"):
        app.add_route(path, metrics.scrape)
    return app


def main_app(site: Site) -> ASGIApp:
    """For --listen."""
    app = probe_app(site)
    doorkeeper = Doorkeeper(site.client) if site.needs_token else None
    reader = Reader(site.database_url, lanes=2, share=0.1)
    public = [
        *render.asset_routes(),
        *yunikorn.open_routes(site.vitals),
        *(login.routes(doorkeeper) if doorkeeper else ()),
    ]
    app.router.routes += [*public, *pages.routes(reader), *yunikorn.routes(reader)]
    for kind in (*problems.KINDS, Exception):
        app.add_exception_handler(kind, _on_problem)
    open_paths = {"/healthz", "/readyz", "/metrics", "/ws/v1/metrics", *(route.path for route in public)}
    # A token defeats DNS rebinding by itself, and lets a proxy pass on its own Host.
    return Guard(app, doorkeeper, open_paths, check_host=site.on_loopback and not site.needs_token)


async def _on_problem(request: Request, error: Exception) -> Response:
    return problems.respond(request, error)
