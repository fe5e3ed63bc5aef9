"""Templates and the files that pages load. Everything that a template prints is escaped."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from pgsched.explain import decisions, timeline, waiting, words
from pgsched.explain.controls import beside
from pgsched.explain.nodes import NodeUse
from pgsched.integrations.wording import sentence
from pgsched.model.resources import total_of
from pgsched.web import cookies

_HERE = Path(__file__).parent
_TYPES = {
    "style.css": "text/css",
    "live.js": "text/javascript",
    "chart.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
_ASSETS = {name: (_HERE / "static" / name).read_bytes() for name in _TYPES}
_DIGEST = hashlib.sha256(b"".join(_ASSETS.values())).hexdigest()[:10]
_NOT_PLAIN = re.compile(r"[^\t\n\r -~]+")


def asset_routes() -> list[Route]:
    async def asset(request: Request) -> Response:
        name = request.scope["path"].rpartition("/")[2]
        return Response(_ASSETS[name], media_type=_TYPES[name], headers={"cache-control": "max-age=86400"})

    return [Route(f"/static/{name}", asset) for name in _ASSETS]


def path(*parts: str, **query: object) -> str:
    """Of these segments, whatever characters they hold. Empty parameters are left out."""
    given = query and urlencode({name: value for name, value in query.items() if value})
    return "/" + "/".join(quote(part, safe=":") for part in parts) + (f"?{given}" if given else "")


def address(request: Request, /, **changes: object) -> str:
    """This page's address with some parameters changed."""
    return path(*request.scope["path"].split("/")[1:], **{**request.query_params, **changes})


def _cells(uses: Iterable[NodeUse], resource: str) -> Iterator[tuple[str, str, str]]:
    """For each square of a map: its node, whose name is a DNS name and so safe in a path; its classes; its tip."""
    for use in uses:
        name, share = use.node.node, use.share(resource) or 0
        shade = f"heat{min(math.ceil(5 * share), 5)}" if use.is_usable else "off"
        yield name, f"{shade} reserved" if use.reserved_for else shade, f"{name}: {share:.0%} requested, {use.status}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "path": path,
        "asset": lambda name: f"/static/{name}?v={_DIGEST}",
        "cells": _cells,
        "rough": words.rough,
        "between": words.between,
        "count": words.count,
        "of_others": words.of_others,
        "listed": words.listed,
        "priority": decisions.priority,
    }
    environment.filters |= {
        "moment": words.moment,
        "amounts": words.rough_amounts,
        "taint": words.taint,
        "total": total_of,
        "in_order": words.in_order,
        "sentence": sentence,
        "with_controls": beside,
        "wait_label": waiting.label,
        "takeover": timeline.takeover,
        "number": "{:,}".format,
        "percent": lambda share: f"{100 * min(max(share, 0), 1):.2f}%",
        "title_of": lambda resource: {"cpu": "CPU", "memory": "Memory", "pods": "Pods"}.get(resource, resource),
    }
    return environment


def page(
    request: Request, template: str, status: int = 200, headers: Mapping[str, str] | None = None, /, **values: Any
) -> Response:
    shared = {
        "section": request.scope["path"].split("/")[1] if request.scope["path"].startswith("/") else "",
        "here": partial(address, request),
        "signed_in": cookies.name(request) in request.cookies,
    }
    html = _environment().get_template(f"{template}.html").render(shared | values)
    # On the whole page, since charts and macros come as markup, which no filter would look into.
    return HTMLResponse(_NOT_PLAIN.sub(lambda found: words.printable(found[0]), html), status, headers)
