"""Watches the ConfigMap that holds pgsched.yaml, and reads the label that names a queue."""

import dataclasses

from msgspec.structs import replace

from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import config_maps, hints, wire
from pgsched.integrations.registry import Integration
from pgsched.integrations.settings.config import CONFIG_MAP, DENIED, KEY
from pgsched.model.api import Decoded, Watched
from pgsched.model.objects import ConfigMap
from pgsched.model.pods import Member


class Settings(Integration):
    marks = (hints.QUEUE,)

    def watched(self, installation: Installation) -> list[Watched]:
        """An installation that was upgraded without the right to read it goes on scheduling."""
        space = installation.namespace
        [collection] = config_maps.watched([space], (CONFIG_MAP,), decode_config_map)
        denied = ConfigMap(f"{space}/{DENIED}", space, DENIED)
        owns = {f"{space}/{CONFIG_MAP}", denied.key}.__contains__
        return [dataclasses.replace(collection, owns=owns, may_deny=True, if_denied=denied)]

    def annotated(self, meta: wire.ObjectMeta, member: Member) -> Member:
        queue = meta.labels.get(hints.QUEUE)
        return replace(member, labelled_queue=queue) if queue else member


def decode_config_map(raw: bytes) -> Decoded:
    return config_maps.decode_key(KEY, raw)


INTEGRATION = Settings
