"""Enforces the limits, and holds back the apps whose Queue object no longer takes any."""

from pgsched.engine.plugin import Plugin
from pgsched.engine.queue_tree.assignment import barred
from pgsched.model.apps import App
from pgsched.model.groups import Group, QueueObject
from pgsched.model.resources import Resources
from pgsched.model.waits import Wait


class Limits(Plugin):
    ALWAYS = True

    def job_valid(self, app: App) -> Wait | None:
        if wait := barred(self.session, app):
            self.session.retry_on(QueueObject, (Group, app.key))
            return wait
        return self.session.limits.refusal(app, {})

    def allocatable(self, app: App, requests: Resources) -> Wait | None:
        return self.session.limits.refusal(app, requests)


PLUGIN = Limits
