"""Lets a browser present a token. It is kept in a cookie, so that it is good on every replica, except on localhost."""

import re
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from pgsched.web import cookies, problems
from pgsched.web.access import Doorkeeper, Refusal
from pgsched.web.guard import body_of

_MOST_BYTES = 32_768
_LONGEST_COOKIE = 4000
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]{0,2000}")


def routes(doorkeeper: Doorkeeper) -> list[Route]:
    async def login(request: Request) -> Response:
        if request.method != "POST":
            return problems.turn_away(request, Refusal.NO_TOKEN, "/")
        _refuse_other_sites(request)
        form = dict(parse_qsl((await body_of(request, _MOST_BYTES)).decode("latin-1")))
        token = form.get("token", "").strip().removeprefix("Bearer ").strip()
        back_to = form["next"] if _LOCAL_PATH.fullmatch(form.get("next", "")) else "/"
        if isinstance(verdict := await doorkeeper.judge(token), Refusal):
            return problems.turn_away(request, verdict, back_to)
        if cookies.are_shared(request):
            token = doorkeeper.ticket_for(token)
        if len(token) > _LONGEST_COOKIE:
            raise HTTPException(400, "That token is too long for a cookie. Use one from `kubectl create token`.")
        response = RedirectResponse(back_to, 303)
        secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        response.set_cookie(cookies.name(request), token, httponly=True, secure=secure, samesite="lax")
        return response

    async def logout(request: Request) -> Response:
        _refuse_other_sites(request)
        doorkeeper.forget(request.cookies.get(cookies.name(request), ""))
        response = RedirectResponse("/", 303)
        response.delete_cookie(cookies.name(request))
        return response

    return [Route("/login", login, methods=["GET", "POST"]), Route("/logout", logout, methods=["POST"])]


def _refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        raise HTTPException(403, "That form was sent from another site.")
