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

    _rewrite(Candidate, "try_lock", ("self._end_backends(_LOCK_HOLDER)", "return True"))
    _rewrite(Candidate, "take_over", ("LEASE_S + 4", "0"))
    _rewrite(Candidate, "renew", ("holder = %s AND state = 'held'", "%s::text <> ''"))
    _rewrite(Writer, "transaction", ("holder = %s AND epoch = %s AND revision = %s", "%s::text <> '' AND %s + %s > 0"))
    Candidate._end_backends = lambda self, pids: None


def decide_again():
    """A new leader gives back the room of committed bindings, instead of finishing them."""
    from pgsched.engine import reconcile

    _rewrite(reconcile, "take_over", ("if node is None or any(", "if True or any("))


def lose_outbox():
    """A new leader does not send what the last one committed."""
    from pgsched.service.cycle import Cycles

    Cycles._inherit = lambda self, transaction, plan: []


BUGS = {bug.__name__.replace("_", "-"): bug for bug in (no_fence, decide_again, lose_outbox)}
