"""Finds the live apps that a command's name stands for."""

from typing import NamedTuple

from pgsched.api.call import Context, Refused
from pgsched.explain import lookup
from pgsched.explain.explanation import Kind
from pgsched.explain.words import listed
from pgsched.model.decisions import AppRow
from pgsched.model.owners import CRON_JOB, Owner
from pgsched.store.reads import apps, owners
from pgsched.store.reads.apps import App
from pgsched.store.reads.pods import PodRun


class Named(NamedTuple):
    """One thing that a name can mean."""

    id: str
    """A name that means only this."""
    apps: list[AppRow]
    what: str = ""
    """Set for a pod or an owner, such as `Job train`."""
    is_pod: bool = False
    waiting: frozenset[str] = frozenset()
    """The ids of those of an owner's apps that have waiting pods."""
    owner: Owner | None = None
    """Set for an owner that has no app."""


def find(context: Context, namespace: str, name: str, kind: Kind | None) -> Named:
    """Raises Unknown or Refused, unless the name means just one live thing."""
    connection = context.connection
    found = lookup.find(connection, namespace, name, kind)
    live = [run for run in (found.run, *found.namesakes) if not isinstance(run, Owner) and _is_live(run)]
    meanings: dict[str, Named] = {}
    # An app's own id comes first, so that it stands for a pod or an owner that has the same name and is part of it.
    for run in sorted(live, key=lambda run: (run.app != name, isinstance(run, PodRun))):
        row = apps.row(connection, namespace, run.app)
        if row and not any(row.id == each.id for meaning in meanings.values() for each in meaning.apps):
            new = _meaning(run, row, name)
            old = meanings.get(new.id)
            meanings[new.id] = old._replace(apps=[*old.apps, row], waiting=old.waiting | new.waiting) if old else new
    if kind == "app" and name in meanings:
        return meanings[name]
    busy = {ref for meaning in meanings.values() for row in meaning.apps for ref in row.owners}
    for owner in owners.named(connection, namespace, name) if kind != "pod" else ():
        if owner.ref not in busy and not owner.outcome:
            meanings.setdefault(owner.ref.id, Named(owner.ref.id, [], f"{owner.kind} {owner.name}", owner=owner))
    if len(meanings) > 1:
        choices = (f"{namespace}/{each}{' --app' * (each == name)}" for each in sorted(meanings))
        raise Refused(f"{namespace}/{name} is ambiguous. Choose from {listed(choices)}")
    if not meanings:
        raise Refused(f"{namespace}/{name} has ended. `pgsched why` says how")
    return next(iter(meanings.values()))


def _is_live(run: PodRun | App) -> bool:
    return run.live if isinstance(run, PodRun) else run.ended_at is None


def _meaning(run: PodRun | App, row: AppRow, name: str) -> Named:
    if isinstance(run, PodRun):
        return Named(row.id, [row], f"Pod {run.pod}", is_pod=True)
    owner = next((each for each in row.owners if name in (each.name, each.id)), None)
    if owner is None or row.id == name:
        return Named(row.id, [row])
    return Named(owner.id, [row], f"{owner.kind} {owner.name}", waiting=frozenset([row.id] * (run.waiting > 0)))


def one_app(named: Named, namespace: str) -> AppRow:
    """Of an owner's several, as in a rollout, it is the one that waits."""
    if not named.apps:
        raise Refused(without_pods(named, namespace))
    waiting = [row for row in named.apps if row.id in named.waiting]
    if len(chosen := waiting or named.apps) > 1:
        choices = listed(sorted(f"{namespace}/{row.id}" for row in chosen)[:10], len(chosen))
        raise Refused(f"{named.what} has {len(named.apps)} apps. Choose from {choices}")
    return chosen[0]


def without_pods(named: Named, namespace: str) -> str:
    return f"{named.what} has no pods just now. {schedule_note(named, namespace)}".strip().rstrip(".")


def schedule_note(named: Named, namespace: str) -> str:
    kind, _, name = named.what.partition(" ")
    if kind != CRON_JOB:
        return ""
    patch = f"""kubectl patch cronjob -n {namespace} {name} -p '{{"spec":{{"suspend":true}}}}'"""
    return f"Its later Jobs are not affected. To stop those, run `{patch}`."
