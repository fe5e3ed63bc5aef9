"""What a pod that pgsched schedules says about itself and its app, in whichever dialect."""

from msgspec.structs import replace

from pgsched.integrations.installation import PLAIN
from pgsched.integrations.kubernetes import constraints, unsupported, wire
from pgsched.integrations.kubernetes.affinity import Placement
from pgsched.integrations.kubernetes.hints import GANG, hints, opts_out, rank
from pgsched.integrations.limits import KIND_LENGTH, NAME_LENGTH, shortened
from pgsched.integrations.registry import Dialect, Integration, dialects, overriding
from pgsched.model.caching import bounded_cache
from pgsched.model.owners import OwnerRef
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


def dialect_of(pod: wire.Pod) -> Dialect | None:
    known = dialects()
    if named := known.get(pod.spec.scheduler_name):
        return named
    for each in known.values():
        if each.recognises(pod.metadata):
            return each
    return None


def group_of(meta: wire.ObjectMeta) -> str:
    return next(filter(None, (each.group_of(meta) for each in overriding(Integration.group_of))), "")


def membership(pod: wire.Pod, placement: Placement) -> tuple[str, Member]:
    """The id of the pod's app, and its part in it."""
    if pod.metadata.annotations and (pod.spec.scheduling_gates or pod.spec.node_selector):
        for each in overriding(Integration.narrowed):
            pod = each.narrowed(pod)
    meta, spec, dialect = pod.metadata, pod.spec, dialect_of(pod)
    member = _from_spec(
        dialect.name if dialect else PLAIN,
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
    if meta.labels and (index := rank(meta.labels, meta.annotations)) is not None:
        member = replace(member, rank=index)
    app, member = dialect.member(pod, member) if dialect else ("", member)
    for each in overriding(Integration.annotated):
        member = each.annotated(meta, member)
    if dialect and app and not member.needs_group and app == group_of(meta):
        app = f"{app}.{dialect.name}"  # It is written for two schedulers, and its dialect reads no such group.
    # A pod that is written for several schedulers is kept with its gang by the first mark that we read.
    if not (member.needs_group or member.gang or (app and member.role)):
        for each in overriding(Integration.gang_of):
            if found := each.gang_of(pod, member):
                return found
        if not member.unsupported and (gang := unsupported.gang(pod)):
            member = replace(member, unsupported=gang)
        elif not member.synthetic:
            app, member = _with_owner(pod, app, member)
    elif dialect and member.needs_group and dialect.is_generated(app, meta):
        app, member = _with_owner(pod, app, member)
    return app or _own_app(meta), member


def _with_owner(pod: wire.Pod, app: str, member: Member) -> tuple[str, Member]:
    """`app` is the one that its dialect gives it, if any."""
    meta = pod.metadata
    if not (meta.owner_references or GANG in meta.annotations) or opts_out(meta.annotations):
        return app, member
    found = next(filter(None, (each.owner_of(pod, member) for each in overriding(Integration.owner_of))), None)
    if found is None:
        if GANG in meta.annotations and not member.unsupported:
            member = replace(member, unsupported=f"a gang ({GANG}) without an owner of a kind that pgsched reads")
        return app, member
    its_app, member = found
    assert member.owner
    if member.needs_group and meta.controller and member.owner.ref in owners(meta.controller, meta.labels):
        return app, member
    if member.owner.is_certain:  # A generated group would have only a part of the gang, such as one Job of a JobSet.
        return its_app, replace(member, needs_group=False) if member.needs_group else member
    return app, replace(member, owner=replace(member.owner, shares_app=True)) if app else member


def _own_app(meta: wire.ObjectMeta) -> str:
    owner = meta.controller
    return OwnerRef(owner.kind, owner.name).id if owner else f"pod:{meta.name}"


def owners(controller: wire.OwnerReference, labels: dict[str, str]) -> tuple[OwnerRef, ...]:
    """A pod's. A Deployment names each ReplicaSet after itself and the hash that it labels the pods with."""
    direct = owner_ref(controller.kind, controller.name)
    deployment, _, digest = controller.name.rpartition("-")
    if controller.kind == "ReplicaSet" and deployment and digest == labels.get("pod-template-hash"):
        return direct, owner_ref("Deployment", deployment)
    return (direct,)


@bounded_cache
def owner_ref(kind: str, name: str) -> OwnerRef:
    """The API server limits neither part of an owner reference."""
    return OwnerRef(shortened(kind, KIND_LENGTH), shortened(name, NAME_LENGTH))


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
        deadline_s=deadline_s,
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
