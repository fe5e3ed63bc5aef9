"""Applies pgsched.yaml on top of the policy and the queues that the dialects have configured."""

from collections.abc import Mapping
from zoneinfo import available_timezones

from msgspec.structs import replace

from pgsched.integrations.installation import SETTINGS
from pgsched.integrations.kubernetes.selectors import is_label_key
from pgsched.integrations.settings.policy import with_plugins
from pgsched.integrations.settings.queues import read_queues
from pgsched.integrations.yaml_text import ConfigError, Item, only, quote, read, unknown
from pgsched.model.catalog import Catalog
from pgsched.model.config import Config

CONFIG_MAP = "pgsched-config"
KEY = SETTINGS
DENIED = f"{CONFIG_MAP}:denied"
"""The name of the row that stands for the ConfigMap while pgsched may not read it."""
KEYS = ("topology", "timeZone", "queues", "plugins")


def configure(config: Config, data: Mapping[str, str] | None, catalog: Catalog) -> tuple[Config, tuple[str, ...]]:
    """With the keys of the ConfigMap, or None without one. Also returns warnings."""
    if data is None:
        return config, ()
    if KEY not in data:
        raise ConfigError(f"it has no key {KEY}")
    warnings: list[str] = []
    try:
        top = only(read(data[KEY]), KEYS)
        config = replace(
            with_plugins(config, top["plugins"], catalog),
            topology=_levels(top["topology"]),
            time_zone=_time_zone(top["timeZone"]),
            queue_settings=read_queues(top["queues"], {spec.path for spec in config.queues}, warnings),
        )
    except ConfigError as error:
        raise ConfigError(f"{KEY}, {error}") from None
    return config, tuple(f"{KEY}, {warning}" for warning in warnings)


def _levels(listed: Item) -> tuple[str, ...]:
    levels: dict[str, None] = {}
    for item in listed.sequence():
        label = item.text().strip()
        if not is_label_key(label):
            raise item.error(f"{quote(label)} is not the key of a label, such as example.com/rack")
        if label in levels:
            raise item.error(f"{quote(label)} is listed twice")
        levels[label] = None
    return tuple(levels)


def _time_zone(item: Item) -> str:
    name = item.text().strip() or "UTC"
    # `localtime` is whatever zone the replica at hand is in.
    if name != "UTC" and name not in (known := available_timezones() - {"localtime"}):
        raise item.error(f"{unknown('time zone', name, known)}: write such as Europe/Paris or UTC")
    return name
