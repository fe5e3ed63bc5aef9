"""Combines the dialects' ConfigMaps and pgsched's own into the one configuration in force."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from pgsched.integrations.installation import PLAIN, SETTINGS, Installation
from pgsched.integrations.registry import dialects
from pgsched.integrations.settings import config as settings
from pgsched.integrations.yaml_text import ConfigError
from pgsched.model.catalog import Catalog
from pgsched.model.config import ACTIVE, Config, Rules, Source
from pgsched.model.effects import Notice
from pgsched.model.objects import ConfigMap
from pgsched.model.records import Ref
from pgsched.model.waits import NEVER_VALID

UNCONFIGURED = Config(ACTIVE, rules={PLAIN: Rules()} | {name: each.rules for name, each in dialects().items()})

_MOST_WARNINGS = 100

_Apply = Callable[[Config, Mapping[str, str] | None], tuple[Config, tuple[str, ...]]]


def configure(
    previous: Config | None,
    maps: Iterable[ConfigMap],
    installation: Installation,
    catalog: Catalog,
    *,
    starting: bool = False,
) -> tuple[Config, list[Notice]]:
    """The configuration that these maps put in force, and an event for each thing that is news since `previous`.

    `starting` marks a leader's first call, at which even a configuration that forbids reloading is read again.
    """
    names = installation.scheduler_names
    present = {(found.namespace, found.name): found for found in maps}
    config = replace(UNCONFIGURED, ignored_provisioners=installation.ignored_provisioners)
    sources, holds, notices = {}, dict[str, str](), []
    earlier = previous.sources if previous else {}
    for dialect in dialects().values():
        apply = partial(dialect.configure, is_named=dialect.name in names, catalog=catalog)
        before = earlier.get(dialect.name, Source())
        namespaces = dialect.config_namespaces(installation)
        found = _find(present, dialect.config_maps, namespaces)
        frozen = before.valid is not None and not starting and not dialect.reloads(before.valid)
        config, source = _keep(config, apply, before) if frozen else _load(config, apply, found, before)
        if source.valid is None and source.error:
            holds |= dict.fromkeys((dialect.name, PLAIN), f"{NEVER_VALID}: {source.error}")
        elif source.valid is None and dialect.name in names and not installation.namespace_given:
            holds[dialect.name] = (
                f"there is no ConfigMap {dialect.config_maps[-1]} in namespace {' or '.join(namespaces)}: "
                "create it, or run pgsched with --namespace to name its namespace or to accept the defaults"
            )
            source = Source(error=holds[dialect.name])
        if source != Source():
            sources[dialect.name] = source
        if source != before:
            notices += _notices(source, found, installation.namespace, dialect.config_maps[-1])
    if general := next((holds[name] for name, each in dialects().items() if each.configures_all and name in holds), ""):
        without_policy = (name for name in dialects() if PLAIN in holds and not (name in sources or name in names))
        holds |= dict.fromkeys(without_policy, general)
    before, apply = earlier.get(SETTINGS, Source()), partial(settings.configure, catalog=catalog)
    found = _find(present, (settings.CONFIG_MAP,), (installation.namespace,))
    denied = (installation.namespace, settings.DENIED) in present
    config, source = _keep(config, apply, before) if denied else _load(config, apply, found, before)
    if denied:
        source = replace(source, warnings=(f"pgsched lacks the right to list the ConfigMap {settings.CONFIG_MAP}",))
    if source.valid is None and source.error:  # Nobody can tell whose quotas it was to set.
        holds |= dict.fromkeys(config.rules, f"the configuration has never been valid: {source.error}")
    if source != Source():
        sources[SETTINGS] = source
    if source != before and not denied:
        notices += _notices(source, found, installation.namespace, settings.CONFIG_MAP)
    held = {name: replace(config.rules[name], on_hold=why) for name, why in holds.items()}
    config = replace(config, rules=config.rules | held)
    in_force = config, {name: source.valid for name, source in sources.items() if source.valid is not None}
    version = hashlib.sha256(msgspec.json.encode(in_force, order="sorted")).hexdigest()[:12]
    return replace(config, version=version, sources=sources), notices


def _find(
    present: Mapping[tuple[str, str], ConfigMap], names: tuple[str, ...], namespaces: tuple[str, ...]
) -> list[ConfigMap]:
    choices = ([present[space, name] for space in namespaces if (space, name) in present] for name in names)
    return [choice[0] for choice in choices if choice]


def _load(config: Config, apply: _Apply, found: list[ConfigMap], before: Source) -> tuple[Config, Source]:
    data = {key: text for each in found for key, text in each.data.items()} if found else None
    for each in found:
        if each.unreadable:
            return _keep(config, apply, replace(before, error=f"{each.namespace}/{each.name}: {each.unreadable}"))
    where = " with ".join(f"{each.namespace}/{each.name}" for each in found)
    try:
        config, warnings = apply(config, data)
    except ConfigError as error:
        return _keep(config, apply, replace(before, error=f"{where}: {error}"))
    return config, Source(data, warnings=warnings[:_MOST_WARNINGS], origin=where)


def _keep(config: Config, apply: _Apply, source: Source) -> tuple[Config, Source]:
    """Go on with the texts that were last valid."""
    try:
        return apply(config, source.valid)[0], source
    except ConfigError as error:  # They name a plugin that has since been uninstalled.
        return apply(config, None)[0], Source(error=source.error or str(error))


def _notices(source: Source, found: list[ConfigMap], namespace: str, name: str) -> list[Notice]:
    last = found[-1] if found else ConfigMap("", namespace, name)
    target = Ref("ConfigMap", last.namespace, last.name, last.uid)

    def notice(reason: str, note: str, warning: bool = True) -> Notice:
        return Notice(target, reason, note, "Configuring", warning)

    if not found:
        if source.error:
            return [notice("ConfigMissing", f"Its pods wait, because {source.error}")]
        return [notice("ConfigRemoved", "The defaults are in force")]
    if source.error:
        outcome = "Its pods wait" if source.valid is None else "The last valid configuration stays in force"
        return [notice("ConfigInvalid", f"{source.error}. {outcome}")]
    loaded = notice("ConfigLoaded", "This configuration is in force", warning=False)
    return [loaded, notice("ConfigWarning", "; ".join(source.warnings))] if source.warnings else [loaded]
