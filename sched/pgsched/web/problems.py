"""Errors: as a page for people, and in YuniKorn's form for programs."""

from http import HTTPStatus
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from pgsched.explain.lookup import Unknown
from pgsched.web.access import Refusal
from pgsched.web.gate import Unavailable
from pgsched.web.render import page

KINDS = (HTTPException, Unknown, Unavailable)
_API = ("/metrics", "/ws/", "/debug/", "/api/")


def respond(request: Request, error: Exception) -> Response:
    matches, headers = list[str](), dict[str, str]()
    if isinstance(error, HTTPException):
        status, text, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, Unknown):
        status, text, matches = 404, f"{error.problem[:1].upper()}{error.problem[1:]}.", error.matches
    elif isinstance(error, Unavailable):
        status, text, headers = 503, str(error), {"retry-after": "5"}
    else:
        status, text = 500, "Something went wrong. The scheduler's log has the details."
    if request.scope["path"].startswith(_API):
        return _for_programs(status, text, headers)
    title = HTTPStatus(status).phrase
    text = "There is nothing at this address." if text == title else text
    return page(request, "problem", status, headers, code=status, title=title, text=text, matches=matches)


def turn_away(request: Request, verdict: Refusal, back_to: str = "") -> Response:
    headers = {"www-authenticate": 'Bearer realm="pgsched"'} if verdict.status == 401 else {}
    if request.scope["path"].startswith(_API):
        return _for_programs(verdict.status, verdict.text, headers)
    here = f"{quote(request.scope['path'])}?{request.scope['query_string'].decode('latin-1')}".rstrip("?")
    complaint = "" if verdict is Refusal.NO_TOKEN else verdict.text
    return page(request, "login", verdict.status, headers, complaint=complaint, back_to=back_to or here)


def _for_programs(status: int, text: str, headers: dict[str, str]) -> Response:
    return JSONResponse({"status_code": status, "message": text, "description": text}, status, headers)
