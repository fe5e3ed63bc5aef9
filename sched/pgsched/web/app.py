"""What each listener serves."""

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from pgsched.web import login, pages, probes, problems, render, yunikorn
from pgsched.web.access import Doorkeeper
from pgsched.web.calls import Calls
from pgsched.web.gate import Reader, Unavailable, Writer
from pgsched.web.guard import Guard
from pgsched.web.metrics import Metrics
from pgsched.web.site import Site


def probe_app(site: Site) -> FastAPI:
    """For --probe-listen, which never has TLS or asks for a token."""
    return _base_app(site, name_queues=site.public_queue_metrics or not site.needs_token)


def _base_app(site: Site, name_queues: bool) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.include_router(probes.router(site.vitals))
    metrics = Metrics(site, name_queues)
    for path in ("/metrics", "/ws/v1/metrics"):
        app.add_route(path, metrics.scrape)
    # YuniKorn's admission controller speaks only plain HTTP, and allows everything when it gets no answer.
    app.router.routes.append(yunikorn.validation_route())
    app.add_exception_handler(Unavailable, _on_problem)
    return app


def main_app(site: Site) -> ASGIApp:
    """For --listen."""
    app = _base_app(site, name_queues=True)
    app.state.vitals = site.vitals
    doorkeeper = Doorkeeper(site.client) if site.needs_token else None
    reader = Reader(site.database_url, lanes=2, share=0.1)
    calls = Calls(site.client, reader, Writer(site.database_url, lanes=4, share=0.05))
    public = [
        *render.asset_routes(),
        yunikorn.health_route(site.vitals),
        *(login.routes(doorkeeper) if doorkeeper else ()),
    ]
    app.router.routes += [*public, calls.route, *pages.routes(reader), *yunikorn.routes(reader)]
    for kind in (*problems.KINDS, Exception):
        app.add_exception_handler(kind, _on_problem)
    open_paths = {"/healthz", "/readyz", "/ws/v1/validate-conf"}
    open_paths |= {route.path for route in public}
    # A token defeats DNS rebinding by itself, and lets a proxy pass on its own Host.
    return Guard(app, doorkeeper, open_paths, check_host=site.on_loopback and not site.needs_token)


async def _on_problem(request: Request, error: Exception) -> Response:
    return problems.respond(request, error)
