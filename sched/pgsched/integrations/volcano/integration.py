"""Volcano's pods, PodGroups, Queues, Numatopologies and configuration."""

from collections.abc import Mapping

from msgspec.structs import replace

from pgsched.integrations.installation import VOLCANO, Installation
from pgsched.integrations.kubernetes import config_maps, wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.registry import Dialect
from pgsched.integrations.volcano import calls, config, gate, network, numa, pods, vgpu  # noqa: F401
from pgsched.integrations.volcano.groups import decode_group
from pgsched.integrations.volcano.objects import API, API_VERSION, decode_config_map
from pgsched.integrations.volcano.queues import decode_queue
from pgsched.model.api import Request, Watched
from pgsched.model.catalog import Catalog
from pgsched.model.config import Config, Rules
from pgsched.model.effects import Bind
from pgsched.model.groups import Group, QueueObject
from pgsched.model.nodes import Node
from pgsched.model.objects import Namespace
from pgsched.model.pods import Member, Pod


class Volcano(Dialect):
    name = VOLCANO
    precedence = 10
    usual_namespace = "volcano-system"
    config_maps = (config.CONFIG_MAP,)
    rules = Rules(placement="object")
    configures_all = True
    marks = pods.GROUP, pods.GROUP_ALIAS, pods.QUEUE
    api_versions = {"PodGroup": API_VERSION, "Queue": API_VERSION, "Numatopology": "nodeinfo.volcano.sh/v1alpha1"}

    def watched(self, installation: Installation) -> list[Watched]:
        return [
            *numa.watched(),
            network.watched(),
            Watched("podgroups", path("podgroups", api=API), Group, decode_group, _has_bare_name, optional=True),
            Watched("queues", path("queues", api=API), QueueObject, decode_queue, optional=True),
            *config_maps.watched(self.config_namespaces(installation), self.config_maps, decode_config_map),
        ]

    def recognises(self, meta: wire.ObjectMeta) -> bool:
        return bool(pods.group_name(meta) or meta.annotations.get(pods.QUEUE))

    def member(self, pod: wire.Pod, base: Member) -> tuple[str, Member]:
        return pods.member(pod, base)

    def is_generated(self, group: str, meta: wire.ObjectMeta) -> bool:
        return meta.controller is not None and group == f"podgroup-{meta.controller.uid}"

    def annotated(self, meta: wire.ObjectMeta, member: Member) -> Member:
        return network.annotated(meta, pods.with_strategies(meta, pods.protected(meta, member)))

    def group_of(self, meta: wire.ObjectMeta) -> str:
        return pods.group_name(meta)

    def is_rival(self, pod: wire.Pod, own_namespace: str) -> bool:
        """In any other namespace, a tenant's pod could pass for Volcano's scheduler."""
        if pod.metadata.namespace not in (own_namespace, self.usual_namespace, "kube-system"):
            return False
        if pod.metadata.labels.get("app") == "volcano-scheduler":
            return True
        return bool(pod.spec.containers) and "/vc-scheduler" in pod.spec.containers[0].image

    def lift_gate(self, pod: wire.Pod) -> Request | None:
        return gate.lift(pod) if gate.awaits_queue(pod) else None

    def extended(self, pod: wire.Pod, record: Pod) -> Pod:
        return vgpu.with_cards(pod, record)

    def bind_annotations(self, effect: Bind) -> dict[str, str]:
        return vgpu.annotations(effect.node, effect.handover) if effect.handover else {}

    def node(self, meta: wire.ObjectMeta, record: Node) -> Node:
        return replace(record, cards=vgpu.cards(meta)) if vgpu.REGISTER in meta.annotations else record

    def namespace(self, meta: wire.ObjectMeta, record: Namespace) -> Namespace:
        queue = meta.annotations.get(pods.QUEUE, "").strip()[:254]
        return replace(record, default_queue=queue) if queue else record

    def configure(
        self, base: Config, data: Mapping[str, str] | None, is_named: bool, catalog: Catalog
    ) -> tuple[Config, tuple[str, ...]]:
        if data is None and not is_named:
            return base, ()
        return config.configure(base, {config.KEY: config.VOLCANOS_DEFAULT} if data is None else data, catalog)


def _has_bare_name(key: str) -> bool:
    """The groups of other APIs have ids of the form `kind:name`."""
    return ":" not in key


INTEGRATION = Volcano
