"""Admits a group only if its namespace's ResourceQuotas would let all its pods be created."""

from pgsched.engine.framework.quotas import Quotas
from pgsched.engine.plugin import Plugin, Vote
from pgsched.engine.shares.admission import Admission
from pgsched.model.apps import App
from pgsched.model.resources import less, total_of
from pgsched.model.waits import Code, Wait, shortages


class ResourceQuota(Plugin):
    def job_enqueueable(self, app: App) -> Vote | Wait:
        namespace = app.row.namespace
        if quotas := self.model.index(Quotas).by_namespace.get(namespace):
            admission = Admission(self.session, app)
            # The quota has already counted the pods that exist.
            created = total_of(task.shape.requests for task in app.tasks.values() if not task.pod.ended)
            asked, coming = less(admission.asked, created), admission.bookings.uncreated.total(namespace)
            for name, quota in sorted(quotas.items()):
                if short := shortages(asked, total_of((quota.used, coming)), quota.hard):
                    return Wait(Code.NAMESPACE_QUOTA, name, shortages=short)
        return Vote.PERMIT


PLUGIN = ResourceQuota
