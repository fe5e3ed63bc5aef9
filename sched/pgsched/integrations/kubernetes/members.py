"""What a pod that pgsched schedules says about itself and its app, in whichever dialect."""

from msgspec.structs import replace

from pgsched.integrations.installation import PLAIN, VOLCANO, YUNIKORN
from pgsched.integrations.kubernetes import constraints, unsupported, wire
from pgsched.integrations.kubernetes.affinity import Placement
from pgsched.integrations.kubernetes.hints import hints
from pgsched.integrations.volcano import pods as volcano
from pgsched.integrations.yunikorn import pods as yunikorn
from pgsched.model.caching import bounded_cache
from pgsched.model.pods import Member

_HEED_FAILURE = frozenset(
    {
        "Job",
        "Pod",
        "SparkApplication",
        "Workflow",
        "TaskRun",
        "PyTorchJob",
        "TFJob",
        "XGBoostJob",
        "PaddleJob",
        "JAXJob",
    }
)
"""Controllers that back off or give up when a pod fails. Any other is taken to replace it at once."""


def dialect_of(pod: wire.Pod) -> str:
    if pod.spec.scheduler_name in (VOLCANO, YUNIKORN):
        return pod.spec.scheduler_name
    if volcano.recognises(pod.metadata):
        return VOLCANO
    return YUNIKORN if yunikorn.recognises(pod.metadata) else PLAIN


def membership(pod: wire.Pod, placement: Placement) -> tuple[str, Member]:
    """The id of the pod's app, and its part in it."""
    meta, spec, dialect = pod.metadata, pod.spec, dialect_of(pod)
    member = _from_spec(
        dialect,
        meta.controller is not None and meta.controller.kind not in _HEED_FAILURE,
        spec.priority_class_name,
        spec.preemption_policy,
        spec.active_deadline_seconds,
        unsupported.device(spec),
        placement.invalid,
        placement.warnings,
    )
    if meta.annotations:
        member = _annotated(pod, member)
    app = ""
    # Each dialect's protections from eviction are honoured in the others too.
    if dialect == VOLCANO:
        app, member = volcano.member(pod, member)
    else:
        member = volcano.protected(meta, member)
    if dialect == YUNIKORN:
        app, member = yunikorn.member(pod, member)
        if app and app == volcano.group_name(meta):  # Written for both schedulers, and YuniKorn reads no PodGroup.
            app = f"{app}.{YUNIKORN}"
    else:
        member = yunikorn.protected(meta, yunikorn.identified(meta, member) if dialect == PLAIN else member)
    # A pod that is written for several schedulers is kept with its gang by the mark that we do read.
    in_gang = member.needs_group or member.gang or (dialect == YUNIKORN and member.role)
    if not (member.unsupported or in_gang) and (gang := unsupported.gang(pod)):
        member = replace(member, unsupported=gang)
    return app or _own_app(meta), member


def _own_app(meta: wire.ObjectMeta) -> str:
    owner = meta.controller
    return f"{owner.kind.lower()}:{owner.name}" if owner else f"pod:{meta.name}"


@bounded_cache
def _from_spec(
    dialect: str,
    remade: bool,
    priority_class: str,
    preemption_policy: str,
    deadline_s: int | None,
    unsupported_device: str,
    invalid: str,
    warnings: tuple[str, ...],
) -> Member:
    return Member(
        dialect,
        remade=remade,
        priority_class=priority_class,
        may_preempt=preemption_policy != "Never",
        run_time_s=None if deadline_s is None else float(deadline_s),
        unsupported=unsupported_device,
        invalid=invalid,
        warnings=warnings,
    )


def _annotated(pod: wire.Pod, member: Member) -> Member:
    hinted, policy = hints(pod.metadata.annotations), constraints.numa_policy(pod)
    invalid, warnings = member.invalid or hinted.invalid, member.warnings + hinted.warnings
    if policy and policy not in constraints.NUMA_POLICIES:
        invalid = f"{constraints.NUMA_POLICY}: {policy!r} is none of {', '.join(constraints.NUMA_POLICIES)}"
    elif policy and pod.status.qos_class != "Guaranteed":
        warnings += (f"{constraints.NUMA_POLICY} has no effect: the kubelet aligns only Guaranteed pods",)
    return replace(
        member,
        run_time_s=min(filter(None, (hinted.run_time_s, member.run_time_s)), default=None),
        topology=hinted.topology,
        invalid=invalid,
        warnings=warnings,
    )
