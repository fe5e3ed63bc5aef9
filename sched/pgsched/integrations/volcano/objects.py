"""The collections of Volcano's objects that pgsched mirrors."""

from msgspec.structs import replace

from pgsched.integrations.installation import VOLCANO, Installation
from pgsched.integrations.kubernetes import config_maps, wire
from pgsched.integrations.kubernetes.answers import path
from pgsched.integrations.volcano.config import CONFIG_MAP, KEY
from pgsched.integrations.volcano.groups import decode_group
from pgsched.integrations.volcano.pods import QUEUE
from pgsched.integrations.volcano.queues import decode_queue
from pgsched.model.api import Decoded, Watched
from pgsched.model.groups import Group, QueueObject
from pgsched.model.objects import ConfigMap, Namespace

API_VERSION = "scheduling.volcano.sh/v1beta1"
API = f"/apis/{API_VERSION}"


def watched(installation: Installation) -> list[Watched]:
    return [
        Watched("podgroups", path("podgroups", api=API), Group, decode_group, optional=True),
        Watched("queues", path("queues", api=API), QueueObject, decode_queue, optional=True),
        *config_maps.watched(installation.config_namespaces(VOLCANO), (CONFIG_MAP,), decode_config_map),
    ]


def namespace(meta: wire.ObjectMeta, record: Namespace) -> Namespace:
    queue = meta.annotations.get(QUEUE, "").strip()[:254]
    return replace(record, default_queue=queue) if queue else record


def decode_config_map(raw: bytes) -> Decoded:
    found = wire.decode(raw, config_maps.Body)
    meta, data = found.metadata, {KEY: found.data[KEY]} if KEY in found.data else {}
    return meta.key, ConfigMap(meta.key, meta.namespace, meta.name, meta.uid, data)
