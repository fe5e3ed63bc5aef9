"""What a Job or another owner has to do with an app, and why one has no pods."""

from pgsched.explain.explanation import Explanation
from pgsched.explain.words import count, listed, moment
from pgsched.model.owners import DEPLOYMENT, JOB, STATEFUL_SET, Owner, OwnersDenied
from pgsched.store.connection import Connection
from pgsched.store.reads import apps, objects, owners
from pgsched.store.reads.apps import App

_SHOWN = 4


def tell(owner: Owner) -> Explanation:
    """For one that has had no app."""
    created = moment(owner.created_at)
    summary = f"{owner.kind} {owner.namespace}/{owner.name} has no pods on record. It was created at {created}."
    status = owner.outcome or ("suspended" if owner.suspended else "idle")
    told = Explanation("owner", owner.namespace, owner.name, owner.uid, owner.ref.id, status, summary)
    told.add("Owners", _standing(owner) or f"{owner.kind} {owner.name} has made none so far. {_see_events(owner)}")
    return told


def lines(connection: Connection, app: App) -> list[str]:
    """Whose pods it has, and what those that still exist are doing."""
    if not app.owners:
        return []
    shown = app.owners[-_SHOWN:]
    present = owners.by_key(connection, [f"{app.namespace}/{each.id}" for each in shown])
    if app.ended_at:  # A later one is only a namesake, and a Job's verdict is in the summary.
        present = [each for each in present if each.created_at <= app.ended_at.timestamp() and not each.outcome]
    return [
        f"Its pods are those of {listed((f'{each.kind} {each.name}' for each in shown), len(app.owners))}.",
        *([] if app.ended_at else _gang(connection, app)),
        *(_standing(each) or (_between_pods(each) if app.status == "Idle" else "") for each in present),
    ]


def _gang(connection: Connection, app: App) -> list[str]:
    row = apps.row(connection, app.namespace, app.app)
    if not (row and row.gang_owner):
        return []
    who = f"{row.gang_owner.ref.kind} {row.gang_owner.ref.name}"
    if row.owner_gang and row.owner_gang.minimum:
        return [f"{who} makes it a gang, which now needs {count(row.owner_gang.minimum, 'pod')} at once."]
    denied = objects.get(connection, OwnersDenied, row.gang_owner.ref.kind)
    return [f"pgsched may not list {denied.resource}, so it cannot see what gang {who} asks for."] if denied else []


def _standing(owner: Owner) -> str:
    """Empty for one that is simply at work."""
    who = f"{owner.kind} {owner.name}"
    if owner.outcome:
        return f"{who} has {owner.outcome}{f' with {owner.reason}' if owner.reason else ''}."
    if owner.suspended and (owner.kind == JOB or owner.schedule):
        return f"{who} is suspended, and makes no {'Jobs' if owner.schedule else 'pods'} until `spec.suspend` is false."
    if owner.suspended and owner.kind in (DEPLOYMENT, STATEFUL_SET):
        return f"{who} is scaled to zero."
    if owner.suspended:
        return f"{who} is suspended{'' if owner.completes else ' or scaled to zero'}."
    if owner.reason:
        return f"{who} cannot make its pods ({owner.reason}). {_see_events(owner)}"
    return f"{who} makes a Job on the schedule `{owner.schedule}`." if owner.schedule else ""


def _between_pods(owner: Owner) -> str:
    return f"Job {owner.name} has not finished, and may make more pods." if owner.kind == JOB else ""


def _see_events(owner: Owner) -> str:
    # A Deployment's pods are made, and refused, in its ReplicaSet's name.
    return f"`kubectl get events -n {owner.namespace} --field-selector reason=FailedCreate` shows any refusal."
