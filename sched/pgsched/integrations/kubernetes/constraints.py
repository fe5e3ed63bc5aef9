"""All of a pod's constraints: its affinities, and what it uses on a node besides resources."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from pgsched.integrations import limits
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.kubernetes.requests import exclusive_cpus, lasting_containers
from pgsched.model.caching import bounded_cache
from pgsched.model.constraints import Constraints, HostPort
from pgsched.model.pods import ClaimUse

NUMA_POLICY = "volcano.sh/numa-topology-policy"
NUMA_POLICIES = ("none", "best-effort", "restricted", "single-numa-node")

_Ports = tuple[HostPort, ...]
_Disks = tuple[tuple[str, bool], ...]


def of_member(pod: wire.Pod, placement: Constraints) -> Constraints:
    spec = pod.spec
    images = tuple([each.image for each in spec.init_containers + spec.containers])
    policy = numa_policy(pod) if pod.status.qos_class == "Guaranteed" else ""
    return _of_member(placement, _ports(spec), _disks(spec), images, policy, exclusive_cpus(pod), _features(spec))


def of_bystander(pod: wire.Pod, placement: Constraints) -> Constraints:
    """Only what bears on other pods, so that the pods of a DaemonSet, say, have one shape."""
    return _of_bystander(placement, _ports(pod.spec), _disks(pod.spec), exclusive_cpus(pod))


def of_incoming(pod: wire.Pod, placement: Constraints) -> Constraints:
    """For another scheduler's waiting pod: also what says whether a node would take it."""
    return replace(of_bystander(pod, placement), node_terms=placement.node_terms, tolerations=placement.tolerations)


def numa_policy(pod: wire.Pod) -> str:
    policy = pod.metadata.annotations.get(NUMA_POLICY, "").strip()[:64]
    return "" if policy == "none" else policy


def claims(pod: wire.Pod) -> tuple[ClaimUse, ...]:
    found: dict[ClaimUse, None] = {}
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            found[ClaimUse(volume.persistent_volume_claim.claim_name)] = None
        elif volume.ephemeral:
            found[ClaimUse(f"{pod.metadata.name}-{volume.name}", ephemeral=True)] = None
    return tuple(found)


@bounded_cache
def _of_member(
    placement: Constraints,
    ports: _Ports,
    disks: _Disks,
    images: tuple[str, ...],
    policy: str,
    cpus: tuple[int, ...],
    features: tuple[str, ...],
) -> Constraints:
    # Nodes list an image that was pulled without a tag under `latest`.
    tagged = tuple(image if image.rfind(":") > image.rfind("/") else f"{image}:latest" for image in images)
    return replace(
        placement,
        ports=ports,
        disks=disks,
        images=tagged,
        numa_policy=policy,
        exclusive_cpus=cpus,
        node_features=features,
    )


@bounded_cache
def _of_bystander(placement: Constraints, ports: _Ports, disks: _Disks, cpus: tuple[int, ...]) -> Constraints:
    return Constraints(
        near=placement.near,
        apart=placement.apart,
        preferred_pods=placement.preferred_pods,
        ports=ports,
        disks=disks,
        exclusive_cpus=cpus,
    )


def _features(spec: wire.PodSpec) -> tuple[str, ...]:
    """A kubelet that does not declare one of these would fail the pod."""
    found = {"UserNamespacesHostNetworkSupport"} if spec.host_network and not spec.host_users else set()
    for container in spec.init_containers + spec.containers:
        for rule in container.restart_policy_rules:
            if rule.action == "RestartAllContainers":
                found.add("RestartAllContainersOnContainerExits")
        for mount in container.volume_mounts:
            if mount.bind_mount_options:
                found.add("VolumeBindMountOptions")
    return tuple(sorted(found))


def _ports(spec: wire.PodSpec) -> _Ports:
    return tuple(
        [
            HostPort(port.host_port, port.protocol or "TCP", port.host_ip or "0.0.0.0")
            for container in lasting_containers(spec)
            for port in container.ports
            if port.host_port > 0
        ]
    )


def _disks(spec: wire.PodSpec) -> _Disks:
    if not spec.volumes:
        return ()
    return tuple(islice((disk for volume in spec.volumes for disk in _identities(volume)), limits.VOLUMES + 1))


def _identities(volume: wire.Volume) -> Iterator[tuple[str, bool]]:
    if disk := volume.gce_persistent_disk:
        yield f"gce/{disk.pd_name}", disk.read_only
    elif disk := volume.aws_elastic_block_store:
        yield f"ebs/{disk.volume_id}", False
    elif disk := volume.iscsi:
        yield f"iscsi/{disk.iqn}", disk.read_only
    elif disk := volume.rbd:
        # Two users conflict if they have any monitor in common.
        image = limits.shortened(f"{disk.pool}/{disk.image}", limits.NAME_LENGTH)
        for monitor in disk.monitors or ():
            yield f"rbd/{monitor}/{image}", disk.read_only
