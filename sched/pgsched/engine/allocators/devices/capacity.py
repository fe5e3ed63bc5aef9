"""What a request takes of a device's capacities."""

from pgsched.engine.allocators.devices.selectors import qualified
from pgsched.model.device_requests import Quantities
from pgsched.model.devices import Capacity

Capacities = tuple[tuple[str, Capacity], ...]


def consumption(driver: str, capacities: Capacities, shareable: bool, asked: Quantities) -> Quantities | None:
    """Every capacity of a shareable device, or those that are asked of another. None if it could never give them."""
    wanted = {qualified(driver, name): amount for name, amount in asked}
    taken = []
    for name, capacity in capacities:
        amount = wanted.pop(qualified(driver, name), None)
        if shareable:
            amount = _share(capacity, amount)
        elif amount is None:
            continue
        if amount is None or amount > capacity.amount:
            return None
        taken.append((name, amount))
    return None if wanted else tuple(taken)


def most_shares(capacities: Capacities, limit: int) -> int:
    """Without valid values or a range, a request may ask for next to nothing."""
    for _, capacity in capacities:
        least = min(capacity.valid_values, default=capacity.least or 0)
        if (least := min(least, least if capacity.default is None else capacity.default)) > 0:
            limit = min(limit, capacity.amount // least)
    return limit


def _share(capacity: Capacity, amount: int | None) -> int | None:
    if amount is None:
        return capacity.amount if capacity.default is None else capacity.default
    if capacity.valid_values:
        return min((value for value in capacity.valid_values if value >= amount), default=None)
    least = capacity.least or 0
    amount = max(amount, least)
    if capacity.step:
        amount += (least - amount) % capacity.step
    return None if capacity.most is not None and amount > capacity.most else amount
