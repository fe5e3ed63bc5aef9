"""Holds pgsched's account of events, in the `audit` views, against the ledger's."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from psycopg.rows import namedtuple_row

from chaos.ledger import POD_GROUP, SLACK_S

_QUERIES = {
    "placements": """SELECT pod, pod_uid, node, chosen_by, bound_at, released_at, release_reason
                     FROM audit.placements WHERE namespace = 'default'""",
    "bills": """SELECT pod_uid, min(started_at) AS started_at, bool_or(estimated) AS estimated,
                    CASE count(ended_at) WHEN count(*) THEN max(ended_at) END AS ended_at,
                    sum((requests -> 'cpu')::float8 / 1000 * date_part('epoch', ended_at - started_at)) AS core_seconds
                FROM audit.sizes WHERE namespace = 'default' GROUP BY 1""",
    "preemptions": "SELECT victim_pod, victim_uid, preemptor_uid, reprieve FROM audit.preemptions",
    # A new leader may commit nothing for a while, so cycles are also held against the time of its takeover.
    "late_cycles": """SELECT cycle_id, epoch, newest
                      FROM (SELECT *, max(epoch) OVER (ORDER BY cycle_id) AS newest FROM audit.cycles) c
                      WHERE epoch < newest
                      UNION SELECT cycle_id, c.epoch, l.epoch
                      FROM audit.cycles c JOIN audit.leaders l ON l.epoch = c.epoch + 1
                      WHERE c.at > l.started_at + interval '1 s'""",
    "unsuccessful": "SELECT app, outcome FROM audit.apps WHERE outcome IN ('failed', 'cancelled')",
    "repairs": "SELECT kind, name, difference FROM audit.repairs",
}
_OWN_ENDS = "succeeded", "failed"


@dataclass
class History:
    placements: set = field(default_factory=set)
    preemptions: set = field(default_factory=set)
    late_cycles: set = field(default_factory=set)
    repairs: set = field(default_factory=set)
    bills: set = field(default_factory=set)
    unsuccessful: set = field(default_factory=set)

    @classmethod
    def read(cls, connection):
        cursor = connection.cursor(row_factory=namedtuple_row)
        return cls(**{name: set(cursor.execute(query)) for name, query in _QUERIES.items()})

    def __or__(self, other):
        return History(**{name: getattr(self, name) | getattr(other, name) for name in _QUERIES})


def misdeeds(history):
    """What no wait can put right."""
    for row in sorted(history.late_cycles):
        yield f"a deposed leader committed: cycle {row.cycle_id} is of epoch {row.epoch}, after epoch {row.newest}"
    for row in history.repairs:
        yield f"the self-check had to repair {row.kind} {row.name}: {row.difference}"


def differences(ledger, kept, lost):
    """For a cluster at rest. `lost` is what the database held just before each time that it lost commits."""
    ever = kept | lost
    yield from _unfinished(ledger)
    yield from ledger.claims.differences()
    yield from _false_placements(ledger, kept.placements, {row.victim_uid for row in lost.preemptions})
    decided = {(row.pod_uid, row.node) for row in ever.placements if row.chosen_by != "adopted"}
    preemptions = defaultdict(list)
    for row in ever.preemptions:
        preemptions[row.victim_uid].append(row)
    for uid, pod in ledger.pods.items():
        if pod.node and not pod.job.is_foreign and (uid, pod.node) not in decided:
            yield f"pod {pod.name} was bound to {pod.node}, but no such decision was committed"
        if pod.evicted_at is not None:
            objections = [_objection(ledger, pod, ledger.pods.get(row.preemptor_uid)) for row in preemptions[uid]]
            if all(objections):
                yield f"the eviction of {pod.name} was needless: {'; '.join(objections) or 'history has no reason'}"
            elif all(row.reprieve for row in preemptions[uid]) and not pod.ended_before_eviction:
                yield f"pod {pod.name} was evicted, but history says that it was reprieved"
    for row in kept.preemptions:
        if not row.reprieve and (victim := ledger.pods.get(row.victim_uid)) and not victim.is_over:
            yield f"history says that {row.victim_pod} was evicted, but it runs"
    for row in ever.unsuccessful:
        if (job := ledger.jobs.get(row.app.removeprefix("job:"))) and job.is_complete:
            yield f"Job {job.name} completed, but history says {row.outcome}"


def _unfinished(ledger):
    for pod in ledger.present():
        job = pod.job
        if pod.is_placeholder and (job.is_whole or job.ended_at is not None):
            yield f"placeholder {pod.name} is left over"
        elif job.is_owned and job.ended_at is not None:
            # A Job controller that loses the API server can leave its finalizer on a pod that has stopped.
            if not (pod.is_over and pod.is_leaving):
                yield f"pod {pod.name} has outlived its owner"
        elif job.is_owned and job.is_half_evicted():
            yield f"gang {job.name} stays partial: {pod.name} was not evicted with the others"
        elif job.kind == POD_GROUP and (job.is_half_bound() or job.evicted):
            yield f"gang {job.name} stays partial: {job.bound} of {job.size} bound, {len(job.evicted)} evicted"
        elif not pod.node:
            yield f"pod {pod.name} is lost: it is never bound"


def _false_placements(ledger, placements, forgotten_victims):
    held = {(row.pod_uid, row.node): row for row in placements if row.released_at is None}
    for uid, pod in ledger.pods.items():
        if pod.job.is_foreign:
            continue
        if pod.is_running and not ((row := held.pop((uid, pod.node), None)) and row.bound_at):
            yield f"pod {pod.name} runs on {pod.node}, but not in history"
    for row in held.values():
        yield f"history has {row.pod} on {row.node}, where it does not run"
    bound = [row for row in placements if row.bound_at]
    times = Counter(row.pod_uid for row in bound)
    for row in bound:
        pod = ledger.pods.get(row.pod_uid)
        if ledger.gaps and (pod is None or pod.vanished):
            continue
        if pod is None or pod.node != row.node:
            yield f"history says that {row.pod} was bound to {row.node}, but it never was"
        elif pod.job.is_foreign:
            yield f"history has a placement of {row.pod}, which is kube-scheduler's"
        elif times[row.pod_uid] > 1:
            yield f"history says that {row.pod} was bound {times[row.pod_uid]} times"
        elif pod.evicted_at is None or row.pod_uid in forgotten_victims:
            continue
        elif row.release_reason != "evicted" and not (pod.ended_before_eviction and row.release_reason in _OWN_ENDS):
            yield f"pod {row.pod} was evicted, but history says {row.release_reason}"


def _objection(ledger, victim, gainer):
    """Why evicting for this pod was wrong, if it was."""
    if gainer is None:
        return "no pod gained"
    if gainer.job.priority <= victim.job.priority:
        return f"{gainer.name} has no higher priority"
    if gainer.bound_at is None:
        is_withdrawn = gainer.job.ended_at is not None or (gainer.job.is_owned and gainer.is_leaving)
        return "" if is_withdrawn else f"{gainer.name} is not bound"
    # The rest of a gang may still be going when the gainer binds, and so may a job that its owner is removing.
    steps = ((pod.disrupted_at, pod.evicted_at, pod.over_at) for pod in victim.job.evicted_with(victim))
    began_at = min(step for its in steps for step in its if step)
    job = gainer.job
    if gainer.bound_at < began_at <= (victim.job.ended_at or began_at):
        # A higher priority that took the room still needs the eviction. Otherwise it is called off, unless on its way.
        began = ledger.moments[began_at]
        was_on_its_way = min(began.earliest, ledger.fault_began(began)) <= gainer.began.latest + SLACK_S
        return "" if job.outranked or (job.overtaken and was_on_its_way) else f"{gainer.name} was already bound"
    # The watch does not show which nodes the unbound members of a victim's gang had been given.
    if job.forgotten or job.outranked or job.overtaken or not job.is_whole or victim.job.bound < victim.job.size:
        return ""
    if {pod.node for pod in job.pods}.isdisjoint(pod.node for pod in victim.job.pods):
        return f"{gainer.name} did not use the room"
    return ""
