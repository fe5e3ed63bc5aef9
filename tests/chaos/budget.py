"""A budget for the workload's queue, whose running total must equal the queue's bills."""

import yaml

from chaos import controls
from pgsched.sandbox import objects as k

# The total is in a private table: every command counts afresh from the bills, so none would show that it had drifted.
_TOTALS = """SELECT coalesce((body #> '{ended,cpu}')::float8, 0) / 1000, (
                 SELECT coalesce(sum((requests -> 'cpu')::float8 / 1000 * greatest(0, date_part('epoch',
                     ended_at - greatest(started_at, to_timestamp((body -> 'since')::float8))))), 0)
                 FROM audit.sizes WHERE queue = %(queue)s AND ended_at IS NOT NULL)
             FROM sched.objects WHERE kind = 'Spending' AND key = %(queue)s"""
_ROUNDING = 0.01


def configuration():
    """The budget is never spent. The controls' pods begin in a queue of their own, and may be moved to this one."""
    budget = {"per": "month", "resources": {"cpu": "100000h"}}
    queues = {
        "default": {"namespaces": ["default", f"{controls.NAMESPACE}*"], "budget": budget},
        controls.NAMESPACE: {"namespaces": [controls.NAMESPACE]},
    }
    return k.config_map("pgsched-config", {"pgsched.yaml": yaml.safe_dump({"queues": queues})})


def differences(connection):
    """Both are written in one transaction, so they agree at any moment."""
    if not (totals := connection.execute(_TOTALS, {"queue": controls.QUEUE}).fetchone()):
        yield f"nothing is recorded of the budget of {controls.QUEUE}"
    elif abs(totals[0] - totals[1]) > _ROUNDING:
        yield f"the budget has {totals[0]:.3f} core-seconds spent by ended pods, but their bills have {totals[1]:.3f}"
