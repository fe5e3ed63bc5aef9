"""What commands have done to an app, by whom and why."""

from pgsched.explain.explanation import Explanation
from pgsched.explain.words import moment
from pgsched.model.controls import Controls, Order
from pgsched.model.decisions import AppRow


def _orders(controls: Controls | None) -> list[tuple[str, Order]]:
    if controls is None:
        return []
    done = {
        "Owner killed": controls.kill,
        "Held": controls.hold,
        "Put first in its queue": controls.top,
        "Moved to its queue": controls.move,
    }
    return [(f"{what} by {order.by or 'request'}", order) for what, order in done.items() if order]


def _because(order: Order) -> str:
    return f": {order.reason.rstrip('.')}." if order.reason else "."


def in_short(controls: Controls | None) -> str:
    return " ".join(what + _because(order) for what, order in _orders(controls))


def beside(said: str, controls: Controls | None) -> str:
    """After the sentence of its wait, which may be that of its hold."""
    notes = (what + _because(order) for what, order in _orders(controls))
    return " ".join(filter(None, (said, *(note for note in notes if note not in said))))


def tell(told: Explanation, app: AppRow | None) -> None:
    for what, order in _orders(app.controls if app else None):
        when, role = moment(order.at), ", as an administrator," * order.is_admin
        told.add("Controls", f"{what}{role} at {when}{_because(order)}")
    if app and (ignored := app.ignored_queue):
        told.add("Its queue", f"It asks for {ignored.name}, and stays in {app.queue}: {ignored.why}.")
