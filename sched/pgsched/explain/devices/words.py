"""Quantities of devices, and the devices that a pod has held."""

from collections.abc import Iterator
from itertools import groupby

from pgsched.explain.words import listed
from pgsched.model.resources import CPU, MEMORY, is_bytes, written
from pgsched.store.reads.pods import HeldDevice


def quantity(name: str, thousandths: int) -> str:
    """Of a capacity or a counter."""
    if thousandths % 1000:
        return written(CPU, thousandths)
    return written(MEMORY if is_bytes(name) else "", thousandths // 1000)


def held(devices: list[HeldDevice]) -> Iterator[str]:
    for (claim, request, driver), its in groupby(devices, lambda each: (each.claim, each.request, each.driver)):
        names = listed(map(_held, its))
        yield f"Request {request} of claim {claim} got {names}, from {driver}." if claim else f"It got {names}."


def _held(device: HeldDevice) -> str:
    name = device.device + f" ({device.uuid})" * (device.uuid not in (None, device.device))
    if device.share is None:
        return f"administrative access to {name}" if device.admin_access else name
    share = listed(f"{quantity(what, round(amount * 1000))} {what}" for what, amount in device.share.items())
    return f"{share or 'a share'} of {name}"
