"""Why preemption did not start an app. A safeguard is blamed only if the app would start without it."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from pgsched.engine.framework.over_budget import spent_for
from pgsched.engine.plugins.min_run_time import spared_until
from pgsched.explain.advice.changes import Change, change_members, change_settings, switch
from pgsched.explain.advice.search import Search
from pgsched.explain.advice.trial import Draft, Outcome, Trials
from pgsched.explain.words import count, listed_if_seen, moment
from pgsched.integrations.installation import YUNIKORN
from pgsched.model.config import ACTIVE, DEFAULT_ACTIONS, Config, Rules
from pgsched.model.constraints import NOTHING, matches
from pgsched.model.groups import Group, QueueObject
from pgsched.model.history import Preemption
from pgsched.model.objects import DisruptionBudget, PriorityClass
from pgsched.model.pods import Pod
from pgsched.model.records import Record
from pgsched.model.tasks import Task

_NAMED = 3
_MOST_OF_A_KIND = 8


def why_not(trials: Trials, search: Search) -> Iterator[str]:
    app, model = trials.app, trials.model
    if not (app.queue and trials.pods):
        return
    priority = min(model.tasks[pod.key].priority for pod in trials.pods)
    running = [task for task in model.tasks.values() if task.is_live and task.pod.node and task.app is not app]
    lower = [task for task in running if task.priority < priority]
    has_share = any(queue.spec.deserved or queue.spec.guaranteed for queue in app.queue.lineage)
    if not (lower or has_share):
        return
    lifted = {each.key: (each, 1) for each in _safeguards(trials, running if has_share else lower)}
    if lifted and search.outcome(lifted).starts:
        remedy = search.least(lifted, {})
        yield from (f"{clause}." for clause in remedy.clauses)
        if remedy.outcome.victims:
            yield f"But for that, it would evict {victims_of(trials, remedy.outcome)} and start."
        return
    if not lower:
        return
    ending = switch("lower priorities end", lambda draft: _end(draft, lower))
    if not search.outcome({ending.key: (ending, 1)}).starts:
        yield f"It would not start even if the {count(len(lower), 'pod')} of a lower priority were gone."
    elif elsewhere := {task.app.row.queue for task in lower} - {app.row.queue}:
        queues = listed_if_seen([path * trials.viewer.sees_queue(path) for path in sorted(elsewhere)], _NAMED, "queue")
        yield f"The lower priorities in its way are in {queues}, and priority counts only within a queue."
    else:
        yield "The pods of a lower priority in its way are protected, as system-critical pods and DaemonSets' are."


def spared_for_now(trials: Trials, victims: list[Preemption]) -> Iterator[str]:
    """For an app that will evict these if it waits a little."""
    if young := _young(trials, [trials.model.tasks[each.victim_uid] for each in victims]):
        yield f"{young}."


def _young(trials: Trials, victims: list[Task]) -> str:
    """Empty if no minRunTime spares any of them."""
    if not (ends := [until for task in victims if (until := spared_until(trials.model, task)) > trials.now]):
        return ""
    first, last = (moment(each) for each in (min(ends), max(ends)))
    when = f"at {last}" if first == last else f"between {first} and {last}"
    return f"Pods in its way are within their queue's minRunTime, which ends {when}"


def victims_of(trials: Trials, outcome: Outcome) -> str:
    pods = trials.model.all(Pod)
    return listed_if_seen([trials.name_of(pods[each.victim_uid]) for each in outcome.victims], _NAMED)


def _end(draft: Draft, tasks: list[Task]) -> None:
    for task in tasks:
        draft.change(Pod, task.uid, phase="Succeeded")


def _safeguards(trials: Trials, victims: list[Task]) -> Iterator[Change]:
    """Each is worded as the fact that it lifts."""
    yield from _settings(trials)
    app, model = trials.app, trials.model
    named = model.all(PriorityClass).get(app.group.priority_class) if app.group else None
    if any(each and not each.may_preempt for each in (named, app.group, *(pod.member for pod in trials.pods))):

        def allow(draft: Draft) -> None:
            change_members(trials, draft, may_preempt=True)
            if app.group:
                draft.change(Group, app.key, may_preempt=True)
            if named:
                draft.put(replace(named, may_preempt=True))

        yield switch("Its preemptionPolicy is Never", allow)
    asked = {name for pod in trials.pods for name in pod.requests}
    for row in spent_for(model, app, asked):
        yield switch(f"The budget of {row.key} is spent", partial(change_settings, path=row.key, budget=None))
    if young := _young(trials, victims):
        yield switch(young, partial(change_settings, path=None, min_run_time_s=0))
    yield from _budgets(trials, victims)
    if opted_out := [
        task for task in victims if False in (task.member.preemptable, task.app.group and task.app.group.preemptable)
    ]:
        yield _of_victims("Pods in its way are marked volcano.sh/preemptable: false", opted_out, preemptable=None)
    if cooling := [task for task in victims if task.member.cooldown_s]:
        yield _of_victims("Pods in its way are within their volcano.sh/cooldown-time", cooling, cooldown_s=0)
    theirs = {
        (each.spec.object_name, each.path) for task in victims if task.app.queue for each in task.app.queue.lineage
    }
    for name, path in sorted(theirs):
        if (queue := model.all(QueueObject).get(name)) and not queue.spec.reclaimable:
            whose = f"The Queue {name}" if trials.viewer.sees_queue(path) else "Another tenant's Queue"
            yield _replacing(f"{whose} is not reclaimable", replace(queue, spec=replace(queue.spec, reclaimable=True)))


def _settings(trials: Trials) -> Iterator[Change]:
    rules = trials.model.rules(trials.app.row.dialect)
    if not rules.preempt:
        words = "The configuration does not let a higher priority evict a lower one: Volcano's needs the action preempt"
        if rules.evicts_as == YUNIKORN:
            words = "Under YuniKorn's configuration, priority alone evicts nothing. Only a queue's guarantee does"
        yield switch(words, _configuring("preempt", lambda its: replace(its, preempt=True)))
    if rules.reclaim == "never":
        words = "The configuration does not let a queue take its share back: reclaim, or YuniKorn's preemption, is off"
        yield switch(words, _configuring("reclaim", lambda its: replace(its, reclaim="shares")))
    for spec in [each for each in trials.model.config.queues if each.preemption != "default"][:_MOST_OF_A_KIND]:
        whose = f"The queue {spec.path}" if trials.viewer.sees_queue(spec.path) else "Another tenant's queue"
        lifting = switch(f"{whose} has preemption.policy: {spec.preemption}", partial(_unfence, spec.path))
        yield lifting._replace(key=("fence", spec.path))
    if not rules.whole_gangs:
        words = "The configuration lets no gang be evicted whole: the argument wholeGangs is off"
        yield switch(words, _configuring("", lambda its: replace(its, whole_gangs=True)))


def _unfence(path: str, draft: Draft) -> None:
    queues = (
        replace(each, preemption="default") if each.path == path else each for each in draft.get(Config, ACTIVE).queues
    )
    draft.change(Config, ACTIVE, queues=tuple(queues))


def _configuring(action: str, edit: Callable[[Rules], Rules]) -> Callable[[Draft], None]:
    def apply(draft: Draft) -> None:
        config = draft.get(Config, ACTIVE)
        actions = (*config.actions, action) if action in set(DEFAULT_ACTIONS) - {*config.actions} else config.actions
        draft.put(replace(config, actions=actions, rules={name: edit(its) for name, its in config.rules.items()}))

    return apply


def _budgets(trials: Trials, victims: list[Task]) -> list[Change]:
    found: list[Change] = []
    for key, budget in sorted(trials.model.all(DisruptionBudget).items()):
        pods = (task.pod for task in victims if task.pod.namespace == budget.namespace)
        if len(found) < _MOST_OF_A_KIND and any(matches(budget.selector, pod.labels) for pod in pods):
            allows = f"only {count(budget.allowed, 'more disruption')}" if budget.allowed > 0 else "no disruption now"
            is_seen = trials.viewer.sees(budget.namespace)
            whose = f"The PodDisruptionBudget {key}" if is_seen else "Another tenant's PodDisruptionBudget"
            found.append(_replacing(f"{whose} allows {allows}", replace(budget, selector=NOTHING)))
    return found


def _replacing(words: str, record: Record) -> Change:
    """Those of other tenants can have the same words."""
    return switch(words, lambda draft: draft.put(record))._replace(key=(type(record), record.key))


def _of_victims(words: str, tasks: list[Task], **fields: object) -> Change:
    def apply(draft: Draft) -> None:
        for task in tasks:
            draft.change_member(task.uid, **fields)
            if "preemptable" in fields and task.app.group:
                draft.change(Group, task.app.key, **fields)

    return switch(words, apply)
