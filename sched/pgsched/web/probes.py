"""Liveness and readiness. They reveal no tenant's pods, so they need no credentials."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from pgsched.model.vitals import Vitals


def router(vitals: Vitals) -> APIRouter:
    routes = APIRouter()

    @routes.get("/healthz")
    async def healthz() -> PlainTextResponse:
        """It answers from the scheduler's own event loop, and stays well through an outage, which no restart cures."""
        if reason := vitals.needs_restart():
            return PlainTextResponse(f"needs a restart: {reason}\n", 503)
        return PlainTextResponse("ok\n")

    @routes.get("/readyz")
    async def readyz() -> PlainTextResponse:
        if missing := vitals.missing():
            return PlainTextResponse("".join(f"not ready: {what}\n" for what in missing), 503)
        return PlainTextResponse("ok: standing by\n" if vitals.epoch is None else "ok: leading\n")

    return routes
