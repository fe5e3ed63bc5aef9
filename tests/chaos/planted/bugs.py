"""Bugs that the campaign must catch. Each patches the replica's process in which it is called."""

import inspect
import textwrap


def _rewrite(owner, name, *replacements):
    function = inspect.unwrap(getattr(owner, name))
    source = textwrap.dedent(inspect.getsource(function))
    for old, new in replacements:
        if old not in source:
            raise SystemExit(f"cannot plant the bug: {name} no longer contains {old!r}")
        source = source.replace(old, new)
    defined = {}
    exec(source, function.__globals__, defined)
    setattr(owner, name, defined[name])


def no_fence():
    """A standby takes over from a silent leader, but nothing stops that leader when it wakes."""
    from pgsched.store.leadership import Candidate
    from pgsched.store.writer import Writer

    # A leader that froze inside a transaction must still be ended, or its row lock would be a fence of its own.
    unblock = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
    _rewrite(
        Candidate, "try_lock", ("self._end_backends(_LOCK_HOLDER)", f"locked = self._connection.execute({unblock!r})")
    )
    _rewrite(Candidate, "take_over", ("LEASE_S + 4", "0"))
    _rewrite(Candidate, "renew", ("holder = %s AND state = 'held'", "%s::text <> ''"))
    _rewrite(Writer, "_fence", ("holder = %s AND epoch = %s AND revision = %s", "%s::text <> '' AND %s + %s > 0"))
    Candidate._end_backends = lambda self, pids: None


def bind_early():
    """A pod is bound without waiting for its victims to go."""
    from pgsched.engine.preemption.dry_run import DryRun

    DryRun.wait_for = lambda statement, task, leaving: None


def lose_outbox():
    """A new leader does not send what the last one committed."""
    from pgsched.service.cycle import Cycles

    Cycles._inherit = lambda self, transaction, plan: []


def bill_outages():
    """A pod ends when the leader hears of it."""
    from pgsched.engine.lifecycle import occupancy

    occupancy._ended_at = lambda *_: (None, False)


def spend_outages():
    """The bills are right, but a budget counts a pod until the leader hears of its end."""
    from pgsched.engine.limits import budgets

    _rewrite(budgets, "ended_spans", ("each.ended_at or now", "now"))


def ignore_neighbours():
    """Other schedulers' pods take no room."""
    from pgsched.service.ingest import Facts

    _rewrite(
        Facts,
        "add",
        ("in batch.changes.puts:", "in (p for p in batch.changes.puts if type(p) is not Pod or p.member):"),
    )


_ALL = no_fence, bind_early, lose_outbox, bill_outages, spend_outages, ignore_neighbours
BUGS = {bug.__name__.replace("_", "-"): bug for bug in _ALL}
