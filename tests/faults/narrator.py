"""Puts the cluster's changes and the database's commits into the trace."""

from faults.api_server import is_leaving, name_of, node_of, uid_of
from pgsched.model.decisions import Allocation
from pgsched.model.effects import Urgency
from pgsched.model.history import AppEnd, Command, Preemption, Release, Reprieve


def change(trace, plural, old, new, by):
    before, after = (obj and _summary(plural, obj) for obj in (old, new))
    if before != after:
        trace.note(by, f"{plural} {uid_of(new or old)} {'has gone' if new is None else after}")


def _summary(plural, obj):
    status, words = obj.get("status", {}), ["terminating"] * is_leaving(obj)
    if plural == "pods":
        words += [status["phase"], node_of(obj), status.get("reason", "")]
        words += [each["message"] for each in status.get("conditions", ()) if "message" in each]
    elif plural == "resourceclaims":
        results = status.get("allocation", {}).get("devices", {}).get("results", ())
        words += [f"{each['pool']}/{each['device']}" for each in results]
        words += [f"for {each['uid']}" for each in status.get("reservedFor", ())]
        words += ["protected"] * bool(obj["metadata"].get("finalizers"))
    elif plural == "nodes":
        words += [f"{name_of(obj)} Ready={status['conditions'][0]['status']}"]
    return " ".join(filter(None, words)) or "exists"


def commit(trace, before, after, entries, withdrawn):
    lines = [*filter(None, map(_entry, entries)), *(f"withdraws {key}" for key in withdrawn)]
    for held in after.all(Allocation):
        if held.held_until and (Allocation, held.key) not in before.rows:
            lines.append(f"holds {held.node} for {held.key}, after {list(held.after)}")
    lines += [f"{it.key} {getattr(it, 'node', '')}" for it in after.effects if it.urgency <= Urgency.ACTION]
    for line in lines:
        trace.note(f"commit {after.revision}", line)


def _entry(entry):
    match entry:
        case Release(allocation=held):
            return f"releases {held.key} from {held.node}: {entry.reason}" + ", never bound" * (not held.bound_at)
        case Preemption():
            return f"evicts {entry.victim_uid} for {entry.preemptor_uid} by {entry.rule}"
        case Reprieve():
            return f"reprieves {entry.victim_uid}: {entry.answer}"
        case Command(request=request, result=result):
            return f"{request.command} {request.target} is {result.outcome}: {result.detail}"
        case AppEnd():
            return f"closes {entry.app.id}: {entry.outcome}"
    return None
