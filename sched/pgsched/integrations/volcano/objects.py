"""Volcano's API, and its ConfigMap."""

from pgsched.integrations.kubernetes import config_maps
from pgsched.integrations.volcano.config import KEY
from pgsched.model.api import Decoded

API_VERSION = "scheduling.volcano.sh/v1beta1"
API = f"/apis/{API_VERSION}"


def decode_config_map(raw: bytes) -> Decoded:
    return config_maps.decode_key(KEY, raw)
