"""A queue's maximum, and its most apps."""

from pgsched.engine.framework.limits import Cap, Limit
from pgsched.engine.limits.usage import Account, Usage
from pgsched.model.apps import App
from pgsched.model.waits import Code


class QueueMaximums(Limit):
    def caps(self, app: App) -> list[Cap]:
        assert app.queue
        caps = []
        for queue in app.queue.lineage:
            spec = queue.spec
            if spec.maximum or spec.max_apps:
                apps = self.model.index(Usage).apps(Account(queue.path)) if spec.max_apps else ()
                caps.append(Cap(Code.QUEUE_MAXIMUM, queue.path, "", spec.maximum, queue.allocated, spec.max_apps, apps))
        return caps


LIMIT = QueueMaximums
