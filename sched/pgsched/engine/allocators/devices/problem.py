"""Some claims on one kind of node, with all worked out that does not depend on what is taken."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from pgsched.engine.allocators.devices.capacity import consumption
from pgsched.engine.allocators.devices.causes import CONSTRAINT, NO_MATCH, POOL, TAINTED, TOO_FEW, TOO_MANY, Refusal
from pgsched.engine.allocators.devices.layout import Layout, Slot
from pgsched.engine.allocators.devices.pool_view import members
from pgsched.model.device_requests import (
    MOST_DEVICES,
    Alternative,
    ClaimSpec,
    DeviceConstraint,
    DeviceRequest,
    Quantities,
)

Specs = tuple[ClaimSpec, ...]


class Hardware(NamedTuple):
    """All that some claims can tell of a node. Devices are numbered through its layouts."""

    layouts: tuple[Layout, ...]
    selected: tuple[tuple[int, int], ...]
    """For each alternative, a bit for each device that its selectors pass, and for each that it may not use."""
    values: tuple[tuple[int, ...], ...]
    """For each constraint, a number for each device's value. 0 is for none."""
    has_flawed_pool: bool


class Constraint(NamedTuple):
    claim: int
    spec: DeviceConstraint
    values: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Option:
    """An alternative, with the devices that could serve it."""

    claim: int
    request: DeviceRequest
    alternative: Alternative
    constraints: list[int]
    count: int
    candidates: dict[int, Quantities]
    """Each with what the request would consume of it."""
    refusal: Refusal | None = None

    def refused(self, cause: str, attribute: str = "") -> Refusal:
        return Refusal(cause, self.claim, self.request.name, attribute)


class Problem:
    def __init__(self, specs: Specs, hardware: Hardware) -> None:
        self.hardware = hardware
        self.slots: list[Slot] = []
        self.counters: list[Quantities] = []
        self._layouts: list[Layout] = []
        for layout in hardware.layouts:
            self.slots += [replace(slot, group=slot.group + len(self.counters)) for slot in layout.slots]
            self.counters += layout.counters
            self._layouts += [layout] * len(layout.slots)
        self.groups: list[list[int]] = [[] for _ in self.counters]
        for device, slot in enumerate(self.slots):
            self.groups[slot.group].append(device)
        values, selected = iter(hardware.values), iter(hardware.selected)
        self.constraints = [
            Constraint(claim, each, next(values)) for claim, spec in enumerate(specs) for each in spec.constraints
        ]
        self.requests = [
            [self._option(claim, request, alternative, *next(selected)) for alternative in request.alternatives]
            for claim, spec in enumerate(specs)
            for request in spec.requests
        ]

    def _option(
        self, claim: int, request: DeviceRequest, alternative: Alternative, selected: int, barred: int
    ) -> Option:
        constraints = [
            index
            for index, (its_claim, spec, _) in enumerate(self.constraints)
            if its_claim == claim and (not spec.requests or {request.name, alternative.name} & set(spec.requests))
        ]
        matching = {}
        for device in members(selected):
            slot, driver = self.slots[device], self._layouts[device].driver
            if (consumed := consumption(driver, slot.capacity, slot.shareable, alternative.capacity)) is not None:
                matching[device] = consumed
        count = len(matching) if alternative.count is None else alternative.count
        option = Option(claim, request, alternative, constraints, count, matching)
        option.refusal = self._narrow(option, barred)
        return option

    def _narrow(self, option: Option, barred: int) -> Refusal | None:
        """Drop the candidates that can never be used, and say which step left too few."""

        def too_few_among(devices: list[int]) -> bool:
            option.candidates = {device: option.candidates[device] for device in devices}
            return len(devices) < option.count

        if option.alternative.count is None and self.hardware.has_flawed_pool:
            return option.refused(POOL)
        if not option.candidates:
            return option.refused(NO_MATCH)
        if len(option.candidates) < option.count:
            return option.refused(TOO_FEW)
        if option.count > MOST_DEVICES:
            return option.refused(TOO_MANY)
        if too_few_among([device for device in option.candidates if self._layouts[device].usable]):
            return option.refused(POOL)
        if too_few_among([device for device in option.candidates if not barred >> device & 1]):
            return option.refused(TAINTED)
        for _, spec, values in (self.constraints[index] for index in option.constraints):
            if too_few_among([device for device in option.candidates if values[device]]):
                return option.refused(CONSTRAINT, spec.attribute)
        return None
