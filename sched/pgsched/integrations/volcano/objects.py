"""Volcano's API, and its ConfigMap."""

from pgsched.integrations.kubernetes import config_maps, wire
from pgsched.integrations.volcano.config import KEY
from pgsched.model.api import Decoded
from pgsched.model.objects import ConfigMap

API_VERSION = "scheduling.volcano.sh/v1beta1"
API = f"/apis/{API_VERSION}"


def decode_config_map(raw: bytes) -> Decoded:
    found = wire.decode(raw, config_maps.Body)
    meta, data = found.metadata, {KEY: found.data[KEY]} if KEY in found.data else {}
    return meta.key, ConfigMap(meta.key, meta.namespace, meta.name, meta.uid, data)
