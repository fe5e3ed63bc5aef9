"""Sizes the gang of each of Kueue's pod groups: its total count, less the pods that have done their part."""

from pgsched.engine.framework.transitions import update_app
from pgsched.engine.plugin import Plugin
from pgsched.integrations.kueue.pod_groups import ID_PREFIX, TOTAL_COUNT
from pgsched.model.apps import App
from pgsched.model.tasks import SUCCEEDED
from pgsched.model.waits import Code, Wait
from pgsched.model.workload import NO_GANG, PodSet


class PodGroups(Plugin):
    ALWAYS = True

    def advance(self, app: App) -> None:
        if app.row.id.startswith(ID_PREFIX) and (gang := _gang(app)) != app.row.owner_gang:
            update_app(self.session, app, owner_gang=gang)

    def job_valid(self, app: App) -> Wait | None:
        gang = app.row.owner_gang
        return Wait(Code.INVALID, detail=gang.invalid) if gang and gang.invalid else None


def _gang(app: App) -> PodSet | None:
    """The senior pod's count holds, so that a newcomer cannot make a running gang look broken."""
    staying = [task for task in app.tasks.values() if task.is_live and task.pod.gone_by is None]
    staying.sort(key=lambda task: (not task.pod.node, task.pod.created_at, task.pod.name))
    counts = [(task.pod.name, gang) for task in staying if (gang := task.member.gang) and gang.size]
    if not counts:
        return app.row.owner_gang
    name, declared = counts[0]
    invalid = next(
        (
            f"{TOTAL_COUNT} is {declared.size} on pod {name}, but {gang.size} on pod {other}"
            for other, gang in counts
            if gang.size != declared.size
        ),
        "",
    )
    # A pod that has succeeded still counts after its deletion. Each full count of them was an earlier run.
    before, present = (app.row.owner_gang or NO_GANG).template, app.counts[SUCCEEDED]
    succeeded = before.get("succeeded", 0) + max(present - before.get("present", 0), 0)
    done = 0 if declared.template.get("serving") else succeeded % declared.size
    return PodSet(size=declared.size - done, template={"succeeded": succeeded, "present": present}, invalid=invalid)


PLUGIN = PodGroups
