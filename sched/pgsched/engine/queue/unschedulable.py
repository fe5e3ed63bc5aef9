"""Where apps sleep until something happens that could help them.

There are three ways to wake. A topic or a time that a hook named wakes a class at once. Freed room or quota makes it
an offer, which is checked when its turn comes. What only might help joins the polls.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import chain
from math import inf

from pgsched.engine.framework.alarms import Alarms
from pgsched.engine.framework.attempts import Attempt, limit_topics
from pgsched.engine.framework.maintenance import Maintenance
from pgsched.engine.framework.session import Session
from pgsched.engine.queue.admissible import Admissible
from pgsched.engine.queue.demand import Demand, FreedRoom, Reserved, demand_of
from pgsched.engine.queue.equivalence import EquivalenceClass, Order, applicant, equivalence_key, run_time_s
from pgsched.engine.queue.offers import Offers
from pgsched.engine.queue.polls import Polls, Reason
from pgsched.engine.queue.reasons import Reasons
from pgsched.model.apps import App
from pgsched.model.cluster import ANY_ROOM, PRIORITY, ROOM, Topic
from pgsched.model.decisions import QueueRow
from pgsched.model.declared_queues import Declared
from pgsched.model.drains import Drain
from pgsched.model.multimap import Multimap
from pgsched.model.nodes import Node
from pgsched.model.queues import Queue
from pgsched.model.tasks import PLACED
from pgsched.model.waits import Code, Wait

SAFETY_NET_S = 300
"""Every class is tried this often if another package's plugin is loaded, in case it did not say what it waits for."""
_BUILT_IN_SAFETY_NET_S = 6 * 3600
_SEARCH_STEPS_PER_S = 2000
"""After a failed search of this many steps, freed room does not start another for a second."""


class Unschedulable:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.classes: dict[Hashable, EquivalenceClass] = {}
        self.offers = Offers(self._worth_a_try, self._send)
        self.admission_offers = Offers(Admissible(session).first, self._send)
        self.reserved_against: Callable[[EquivalenceClass], Sequence[Reserved]] = lambda _: ()
        """The reservations plugin provides it."""
        self._class_of: dict[App, EquivalenceClass] = {}
        self._in_flight: dict[App, tuple[EquivalenceClass, bool]] = {}
        """The members that are being tried, and whether for an offer. Unless one comes back, the next follows it."""
        self._wakeups, self._limits = Alarms[EquivalenceClass](), Alarms[EquivalenceClass]()
        self._searches, self._refreshes = Alarms[EquivalenceClass](), Alarms[EquivalenceClass]()
        self._by_demand: dict[Demand, tuple[FreedRoom, Multimap[Queue, EquivalenceClass, None]]] = {}
        self._by_queue = Multimap[str, EquivalenceClass, None]()
        """Those that an eviction could help, and that have seen nobody to evict."""
        self._searched: dict[EquivalenceClass, None] = {}
        self._polls, self._reasons = Polls(), Reasons(session)

    def next_time(self) -> float | None:
        timers = self._wakeups, self._searches, self._refreshes, self._polls, self._reasons
        return min((at for each in timers if (at := each.next_time()) is not None), default=None)

    def park(self, attempt: Attempt) -> None:
        session, app, retry = self.session, attempt.app, attempt.retry
        if app.queue is None:
            return
        has_failed = attempt.wait and attempt.wait.code is Code.PLUGIN_FAILED  # Its order may be what fails.
        key, order = equivalence_key(session, attempt), () if has_failed else session.hooks.job_key(app)
        demand = demand_of(session, attempt)
        self.remove(app)
        sleepers = self.classes.get(key) or self.classes.setdefault(key, EquivalenceClass(key, app.queue))
        self._class_of[app] = sleepers
        sleepers.add(app, order)
        if (origin := self._in_flight.get(app)) and origin[0].key == key:
            del self._in_flight[app]
        if sleepers.head()[1] is app:
            self._wakeups.cancel(sleepers)
        self._index(sleepers, attempt, demand)
        for topic in (Declared, Drain, *((QueueRow, queue.path) for queue in app.queue.lineage)):
            self._wakeups.on(sleepers, topic)
        for topic in retry.topics:
            (self._limits if sleepers.applicant else self._wakeups).on(sleepers, topic)
        self._wakeups.at(sleepers, min(retry.at, session.now + SAFETY_NET_S if session.hooks.has_external else inf))
        figures_at = (
            attempt.figures_at if key is app else min(attempt.figures_at, self._reasons.share(sleepers, attempt))
        )
        self._refreshes.at(sleepers, min(figures_at, session.now + _BUILT_IN_SAFETY_NET_S))
        could_differ = 0 < retry.max_run_s < run_time_s(app) and (attempt.kept_out or attempt.searched)
        if could_differ and (shorter := sleepers.first_within(retry.max_run_s)):
            self._wake(sleepers, shorter[1])

    def remove(self, app: App) -> None:
        if sleepers := self._class_of.pop(app, None):
            del sleepers.members[app]
            self._reasons.forget(app)
            if not sleepers.members:
                del self.classes[sleepers.key]
                self._wakeups.cancel(sleepers)
                self._unindex(sleepers)

    def reorder(self, is_affected: Callable[[App], bool]) -> None:
        """For a plugin whose `job_order` has changed for apps that sleep."""
        for app, sleepers in self._class_of.items():
            if app.exists and is_affected(app):
                sleepers.add(app, self.session.hooks.job_key(app))

    def passed(self, app: App, followers: int = 0) -> None:
        """An app got what it waited for, so its equals may too. `followers` are woken whatever an offer would say."""
        origin, offered = self._in_flight.pop(app, (None, False))
        if origin and (sleepers := self.classes.get(origin.key)):
            if offered and not followers:
                self._offer_to(sleepers)
            for _ in range(followers or not offered):
                self._wake(sleepers)

    def ring(self, topics: Collection[Topic]) -> None:
        now, polls = self.session.now, self._polls
        if not self.classes:
            return
        for sleepers in self._wakeups.ringing(now, topics):
            self._wake(sleepers)
        polls.add(Reason.SEARCH, self._searches.ringing(now, ()))
        polls.add(Reason.TOPIC, self._searches.ringing(-inf, topics))
        polls.add(Reason.REFRESH, self._refreshes.ringing(now, topics))
        for sleepers in self._limits.ringing(now, topics):
            self._offer_to(sleepers)
            if sleepers.searched:
                polls.add(Reason.SEARCH, [sleepers])
        row_of, freed = self.session.model.nodes.row_of, set()
        for topic in topics:
            if type(topic) is not tuple:
                continue
            if topic[0] == ROOM:
                freed.add(topic[1])
            elif topic[0] is Node and topic[1] in row_of:
                freed.add(row_of[topic[1]])
            elif topic[0] == PRIORITY:
                # It may be placed in room that was too small, and later be all that is in the way.
                polls.add(Reason.NEW_VICTIMS, (each for each in self._by_queue[topic[1]] if each.priority > topic[2]))
        if freed:
            self._offer(freed)
            polls.add(Reason.SEARCH, self._searched)

    def poll(self) -> None:
        for sleepers in self._polls.affordable(self.session.now):
            if sleepers.search_after > self.session.now:
                self._searches.at(sleepers, sleepers.search_after)
            else:
                self._wake(sleepers)

    def close(self, is_active: Callable[[App], bool]) -> None:
        """Follow up the members that left their classes for any other reason, and pass on some reasons."""
        for app in [app for app in self._in_flight if not is_active(app)]:
            self.passed(app)
        self.session.guard(self._reasons.pass_on)

    def _send(self, app: App, sleepers: EquivalenceClass) -> None:
        """It takes up an offer."""
        self.remove(app)
        self._in_flight[app] = sleepers, True

    def _offer_to(self, sleepers: EquivalenceClass) -> None:
        (self.admission_offers if sleepers.applicant else self.offers).add(sleepers.queue, (sleepers,))

    def _offer(self, rows: Collection[int]) -> None:
        session = self.session
        for room, by_queue in self._by_demand.values():
            if not room.add(session, rows):
                continue
            have = room.demand.need
            if room.demand.need > 1:  # A single pod's room needs no count.
                try:
                    have = room.verdict(session, ()).have
                except Exception as error:
                    session.blame(error)
            if have >= room.demand.need:
                for queue, classes in by_queue.items():
                    self.offers.add(queue, classes)
            elif have != room.last_had:
                self._polls.add(Reason.REFRESH, chain.from_iterable(by_queue.values()))
            room.last_had = have

    def _worth_a_try(self, sleepers: EquivalenceClass) -> tuple[Order, App] | None:
        session = self.session
        try:
            for requests, wait in sleepers.refused:
                if _limits_of(session.hooks.allocatable(sleepers.head()[1], requests)) != _limits_of(wait):
                    return sleepers.head()
            if sleepers.demand is None or not (room := self._by_demand[sleepers.demand][0]).remains(session):
                return None
            max_run_s, have = room.verdict(session, (*self.reserved_against(sleepers), *self._windows(sleepers)))
        except Exception as error:
            session.blame(error)
            return sleepers.head()  # The try will meet the plugin's failure too, and report it.
        found = sleepers.first_within(max_run_s)
        if not (found or sleepers.kept_out) and have >= sleepers.demand.need:
            self._polls.add(Reason.REFRESH, [sleepers])  # Its pods should name the reservation.
        return found

    def _windows(self, sleepers: EquivalenceClass) -> Sequence[Reserved]:
        """None where a member's declared run time does not decide: placeholders go by that of their app."""
        return () if sleepers.daemon or sleepers.head()[1].row.gang else self.session.component(Maintenance).windows

    def _wake(self, sleepers: EquivalenceClass, app: App | None = None) -> None:
        if sleepers.members:
            self.remove(app := app or sleepers.head()[1])
            self._in_flight[app] = sleepers, False
            self.session.wake(app)

    def _index(self, sleepers: EquivalenceClass, attempt: Attempt, demand: Demand | None) -> None:
        session, app, retry = self.session, attempt.app, attempt.retry
        self._unindex(sleepers, keep=demand)
        sleepers.priority, sleepers.demand, sleepers.refused = session.priority(app), demand, attempt.refused
        sleepers.applicant = applicant(app) if attempt.refused and app.row.admitted_at is None else None
        sleepers.daemon = bool(demand) and any(task.pod.daemon for task in app.pending.values())
        sleepers.searched, sleepers.conditions = attempt.searched, tuple(retry.polled.values())
        sleepers.steps, sleepers.kept_out = attempt.steps, attempt.kept_out
        sleepers.search_after = session.now + attempt.steps / _SEARCH_STEPS_PER_S if attempt.searched else 0
        if demand:
            if demand not in self._by_demand:
                self._by_demand[demand] = FreedRoom(demand), Multimap()
            self._by_demand[demand][1].add(sleepers.queue, sleepers, None)
            self._refreshes.on(sleepers, Node)
            if app.counts[PLACED] and app.lacks_room():  # A gang that has begun does not wait for its queue's turn.
                retry.topics.add(ANY_ROOM)
        for topic in (topic for _, wait in attempt.refused for topic in limit_topics(wait)):
            self._limits.on(sleepers, topic)
        for topic in retry.polled:
            self._searches.on(sleepers, topic)
        self._searches.at(sleepers, retry.poll_at)
        if attempt.searched:
            self._searched[sleepers] = None
        elif attempt.wants_room:
            self._by_queue.add(sleepers.queue.path, sleepers, None)

    def _unindex(self, sleepers: EquivalenceClass, keep: Demand | None = None) -> None:
        if sleepers.demand and sleepers.demand != keep:
            by_queue = self._by_demand[sleepers.demand][1]
            by_queue.remove(sleepers.queue, sleepers)
            if not by_queue:
                del self._by_demand[sleepers.demand]
        if sleepers in self._by_queue[sleepers.queue.path]:
            self._by_queue.remove(sleepers.queue.path, sleepers)
        for alarms in (self._limits, self._searches, self._refreshes):
            alarms.cancel(sleepers)
        self._searched.pop(sleepers, None)
        self._polls.remove(sleepers)


def _limits_of(wait: Wait | None) -> list[tuple[str, str, str]]:
    return [(each.code, each.subject, each.detail) for each in (wait, *wait.also)] if wait else []
