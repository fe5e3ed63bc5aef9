"""A running sender, for synchronous tests."""

import time

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes.answers import call
from pgsched.integrations.registry import installed
from pgsched.kube.sender import Sender
from pgsched.model.api import Done
from pgsched.model.records import Ref
from support import eventually


class Outbox:
    def __init__(self, loop, client):
        self.open, self.outcomes, self.started, self._loop = True, [], [], loop
        self._follow_ups = []
        installed()  # Loading the integrations registers their calls.
        self.sender = Sender(client, self._call, lambda: self.open, self._settled)
        loop.start(self.sender.run())

    def _call(self, effect):
        self.started.append(effect)
        return call(effect, Installation())

    def _settled(self, effect, outcome):
        if not any(effect is each for each in self._follow_ups):
            self.outcomes.append((effect, outcome))
        if isinstance(outcome, Done):
            self._follow_ups += outcome.then
            self.sender.submit(outcome.then)

    def submit(self, *effects, **options):
        self._loop.do(self.sender.submit, effects, **options)

    def outcome(self, effect):
        return eventually(lambda: [outcome for each, outcome in self.outcomes if each is effect], "it is settled")[0]

    def send(self, effect):
        self.submit(effect)
        return self.outcome(effect)

    def succeeds(self, effect):
        outcome = self.send(effect)
        assert isinstance(outcome, Done), outcome


def created(cluster, *pods):
    made = [pod["metadata"] for pod in cluster.create(*pods)]
    return [Ref("Pod", each["namespace"], each["name"], each["uid"]) for each in made]


def soon():
    return time.time() + 60
