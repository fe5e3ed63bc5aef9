"""Holds to its limits a pod that may take more than its requests count.

Alternatives, `All` and rounded shares depend on the node, and a shared claim is paid by whichever pod comes first.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from pgsched.engine.allocators.devices.charges import Charges
from pgsched.engine.allocators.devices.matcher import Matcher
from pgsched.engine.allocators.devices.needs import Ask
from pgsched.engine.allocators.devices.problem import Specs
from pgsched.engine.framework.attempts import limit_topics
from pgsched.engine.framework.session import Session
from pgsched.engine.plugin import Ruling
from pgsched.model.decisions import AssumedGone
from pgsched.model.device_requests import ClaimSpec, DeviceRequest
from pgsched.model.resources import Resources, less, total_of
from pgsched.model.tasks import Task
from pgsched.model.waits import Wait

OVER_LIMIT = "device_limit"


class DeviceQuota:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.uncounted: dict[Task, Resources] = {}
        """What was promised beyond a task's requests. It joins them when its Statement is committed."""

    def beyond_requests(self, task: Task, amounts: Resources) -> Resources:
        needs = task.shape.constraints.device_needs
        return less(amounts, dict(needs.counted) if needs else {})

    def limit(self, task: Task, amounts: Resources) -> Wait | None:
        """The one in the way if its claims took this much, unless its requests alone meet one."""
        peers = (more for peer, more in self.uncounted.items() if peer.node_usage and peer.app is task.app)
        if not (more := total_of((self.beyond_requests(task, amounts), *peers))):
            return None
        hooks, requests = self._session.hooks, task.shape.requests
        asked = total_of((requests, {name: more[name] for name in more if name in amounts or name in requests}))
        wait = hooks.allocatable(task.app, asked)
        if wait is None or (hooks.allocatable(task.app, requests) and not self._takes_over(task)):
            return None
        self._session.retry_on(*limit_topics(wait))
        return wait

    def _takes_over(self, task: Task) -> bool:
        """Whether it gets the room of a placeholder, for which nobody else asks the limits."""
        gone = (task.app.tasks.get(uid) for uid in self._session.model.all(AssumedGone))
        return any(each and each.member.synthetic for each in gone)

    def narrowed(self, task: Task, specs: Specs) -> Specs:
        """Without the alternatives that a limit forbids, so that a later one gets its chance."""
        if all(len(request.alternatives) == 1 for spec in specs for request in spec.requests):
            return specs
        charges = self._session.model.index(Charges)
        least = total_of(map(charges.least, specs))

        def narrow(request: DeviceRequest) -> DeviceRequest:
            if len(request.alternatives) == 1:
                return request
            others = less(least, charges.least(ClaimSpec((request,))))
            ways = request.alternatives
            allowed = tuple(each for each in ways if not self.limit(task, total_of((others, charges.least_of(each)))))
            return replace(request, alternatives=allowed or ways)

        return tuple(replace(spec, requests=tuple(map(narrow, spec.requests))) for spec in specs)

    def rulings(self, task: Task, ask: Ask, claims: int) -> Iterator[Ruling]:
        """The first `claims` of its specs are not for extended resources, which its requests count."""
        model = self._session.model
        charges = model.index(Charges)
        if any(map(charges.varies, ask.specs[:claims])):
            for takings, nodes in model.index(Matcher).outcomes(ask.specs):
                if wait := self.limit(task, total_of(map(charges.of_takings, takings[:claims]))):
                    yield Ruling(OVER_LIMIT, nodes & ask.nodes, wait.subject, tuple(limit_topics(wait)))
