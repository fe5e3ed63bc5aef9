"""Makes pods and gangs of the jobs in a trace, whatever its format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from pgsched.explain.words import count
from pgsched.integrations.installation import PLAIN
from pgsched.model.constraints import UNCONSTRAINED, Constraints, Requirement
from pgsched.model.groups import DEFAULT_QUEUE, Group
from pgsched.model.objects import PriorityClass
from pgsched.model.pods import Member, Pod
from pgsched.model.resources import CPU, MEMORY, PODS, Resources, total_of
from pgsched.simulator import BadInput
from pgsched.simulator.workload import GPU_MODEL, MOST_PODS, Room, Submission, Workload

UNDATED_START = 946_684_800.0
"""The engine takes a time of zero for none, so times that count from the start count from here."""

_Amounts = tuple[tuple[str, int], ...]


@dataclass(slots=True)
class TraceJob:
    row: int
    at: float
    run_s: float
    declared_s: float | None = None
    name: str = ""
    queue: str = DEFAULT_QUEUE
    user: str = ""
    priority: int = 0
    pods: int | None = None
    """Without it, the job has as few as the nodes allow."""
    min_pods: int | None = None
    each: Resources = field(default_factory=dict)
    total: Resources = field(default_factory=dict)
    """What its pods ask for together, besides what `each` does."""
    gpu_models: tuple[str, ...] = ()


class Skipped:
    """The jobs that cannot be simulated, by reason."""

    def __init__(self) -> None:
        self._counts, self._first = Counter[str](), dict[str, int]()

    def add(self, row: int, reason: str) -> None:
        self._counts[reason] += 1
        self._first.setdefault(reason, row)

    def notes(self) -> list[str]:
        return [
            f"Skipped {count(rows, 'row')}, first row {self._first[reason]}: {reason}."
            for reason, rows in self._counts.items()
        ]


def workload_of(jobs: Sequence[TraceJob], skipped: Skipped, rooms: Sequence[Room]) -> Workload:
    if not jobs:
        raise BadInput(" ".join(["there is no job to simulate.", *skipped.notes()]).removesuffix("."))
    notes = [*skipped.notes(), *_match_models(jobs, rooms)]
    kinds = cache(lambda models: Counter(_frozen(amounts) for amounts, model in rooms if not models or model in models))
    fewest = cache(lambda each, total, models: _fewest_pods(each, total, kinds(models)))
    sizes, pods = [], 0
    for job in jobs:
        sizes.append(job.pods or (fewest(_frozen(job.each), _frozen(job.total), job.gpu_models) if job.total else 1))
        if (job.min_pods or 1) > sizes[-1]:
            raise BadInput(f"row {job.row}, min_pods: it is more than the job's pods")
        if (pods := pods + sizes[-1]) > MOST_PODS:
            raise BadInput(f"row {job.row}: the workload has more than {MOST_PODS:,} pods")
    workload, shares = Workload(min(job.at for job in jobs), notes=notes), cache(_shares)
    for number, (job, size) in enumerate(zip(jobs, sizes, strict=True)):
        _add(workload, f"{number:07}-{job.name}", job, shares(_frozen(job.each), _frozen(job.total), size))
    workload.setting += [PriorityClass(str(value), value) for value in sorted({job.priority for job in jobs})]
    return workload


def _match_models(jobs: Sequence[TraceJob], rooms: Sequence[Room]) -> list[str]:
    """Spells each job's models as the nodes' labels do, which in a dump have capitals. Returns notes."""
    labels, asking = {room.gpu_model for room in rooms} - {""}, [job for job in jobs if job.gpu_models]
    spelt = cache(lambda models: tuple(sorted({*models, *(label for label in labels if label.lower() in models)})))
    for job in asking:
        job.gpu_models = spelt(job.gpu_models) if labels else ()
    return ["The jobs' gpu_model was left out, since the nodes have none."] if asking and not labels else []


def _frozen(amounts: Resources) -> _Amounts:
    return tuple(sorted(item for item in amounts.items() if item[1]))


def _share(each: _Amounts, total: _Amounts, pods: int, index: int) -> Resources:
    """What one of a job's pods asks for. Devices and cores stay whole, so the first pods may get one more."""
    share = {}
    for name, amount in total:
        unit = 1000 if name == CPU and amount % 1000 == 0 and amount >= 1000 * pods else 1
        part, rest = divmod(amount // unit, pods)
        share[name] = unit * (part + (rest > (0 if name == MEMORY else index)))
    return {**dict(_frozen(total_of([dict(each), share]))), PODS: 1}


def _shares(each: _Amounts, total: _Amounts, pods: int) -> list[Resources]:
    """Equal ones are one object, which saves memory."""
    shares = [_share(each, total, pods, 0)]
    for index in range(1, pods):
        share = _share(each, total, pods, index) if total else shares[-1]
        shares.append(shares[-1] if share == shares[-1] else share)
    return shares


def _fewest_pods(each: _Amounts, total: _Amounts, kinds: Counter[_Amounts]) -> int:
    """With which the job fits the idle cluster. The largest kind of node may be too rare to go by."""
    rooms = [(dict(kind), nodes) for kind, nodes in kinds.items()]
    sizes = set()
    for room, _ in rooms:
        # A job of whole cores can use only whole cores.
        usable = room | {CPU: room.get(CPU, 0) // 1000 * 1000 or room.get(CPU, 0)}
        if all(usable.get(name) for name, _ in total):
            sizes.add(max((-(-amount // usable[name]) for name, amount in total), default=1))
    for size in sorted(sizes):
        asked = _share(each, total, size, 0).items()
        if sum(nodes * min(room.get(name, 0) // amount for name, amount in asked) for room, nodes in rooms) >= size:
            return size
    return min(sizes, default=1)


def _add(workload: Workload, name: str, job: TraceJob, shares: list[Resources]) -> None:
    namespace, minimum = job.queue.replace(".", "-").replace("/", "-"), job.min_pods or len(shares)
    workload.queue_by_namespace[namespace] = job.queue
    member = Member(PLAIN, f"root.{job.queue}", user=job.user, needs_group=minimum > 1, run_time_s=job.declared_s)
    app, constraints = f"{namespace}/{name}", UNCONSTRAINED
    if job.gpu_models:
        constraints = Constraints(node_terms=((Requirement(GPU_MODEL, "In", job.gpu_models),),))
    if member.needs_group:
        workload.groups.append(
            Group(app, app, namespace, name, job.at, PLAIN, member.queue, minimum, priority_class=str(job.priority))
        )
    for index, requests in enumerate(shares):
        key = f"{name}-{index}"
        pod = Pod(key, namespace, key, job.at, requests, constraints, priority=job.priority, app=app, member=member)
        workload.submissions.append(Submission(job.at, pod, job.run_s, job=app))
