"""What each user, group or namespace may use of a queue."""

from pgsched.engine.framework.limits import Cap, Limit
from pgsched.engine.limits.usage import Usage
from pgsched.model.apps import App
from pgsched.model.waits import Code


class UserLimits(Limit):
    def caps(self, app: App) -> list[Cap]:
        assert app.queue
        for queue in app.queue.lineage:
            if queue.spec.limits:
                usage = self.model.index(Usage)
                return [
                    Cap(Code.USER_LIMIT, *who, most.maximum, usage.resources(who), most.max_apps, usage.apps(who))
                    for who, most in usage.limits(app.row)
                ]
        return []


LIMIT = UserLimits
