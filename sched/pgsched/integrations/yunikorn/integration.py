"""YuniKorn's pods, annotations and configuration."""

from collections.abc import Mapping

from pgsched.integrations.installation import PLAIN, YUNIKORN, Installation
from pgsched.integrations.kubernetes import config_maps, wire
from pgsched.integrations.registry import Dialect
from pgsched.integrations.yunikorn import calls, config, names, objects, pods  # noqa: F401
from pgsched.integrations.yunikorn.queue_assignment import by_rules
from pgsched.integrations.yunikorn.records import RECOVERY, Overrun
from pgsched.model.api import Watched
from pgsched.model.catalog import Catalog
from pgsched.model.config import Config
from pgsched.model.objects import Namespace, PriorityClass
from pgsched.model.pods import Member


class YuniKorn(Dialect):
    name = usual_namespace = YUNIKORN
    precedence = 20
    config_maps = config.CONFIG_MAPS
    queue_rules = {"rules": by_rules}
    fallback_queue = RECOVERY
    marks = names.USER_INFO, names.USERNAME, names.APP_ID
    records = (Overrun,)

    def watched(self, installation: Installation) -> list[Watched]:
        return config_maps.watched(self.config_namespaces(installation), self.config_maps, objects.decode_config_map)

    def recognises(self, meta: wire.ObjectMeta) -> bool:
        return pods.recognises(meta)

    def member(self, pod: wire.Pod, base: Member) -> tuple[str, Member]:
        return pods.member(pod, base)

    def annotated(self, meta: wire.ObjectMeta, member: Member) -> Member:
        return pods.protected(meta, pods.identified(meta, member) if member.dialect in (YUNIKORN, PLAIN) else member)

    def namespace(self, meta: wire.ObjectMeta, record: Namespace) -> Namespace:
        return objects.namespace(meta, record)

    def priority_class(self, meta: wire.ObjectMeta, record: PriorityClass) -> PriorityClass:
        return objects.priority_class(meta, record)

    def configure(
        self, base: Config, data: Mapping[str, str] | None, is_named: bool, catalog: Catalog
    ) -> tuple[Config, tuple[str, ...]]:
        return config.configure(base, data, is_named)

    def reloads(self, data: Mapping[str, str]) -> bool:
        return config.refreshes(data)


INTEGRATION = YuniKorn
