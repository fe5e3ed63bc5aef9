"""`pgsched config`: check a configuration without a cluster or a database."""

from collections.abc import Iterator
from typing import Annotated, NoReturn

import typer

from pgsched.cli.messages import note, printable
from pgsched.integrations.installation import SETTINGS, VOLCANO, YUNIKORN, Installation
from pgsched.integrations.yaml_text import MAX_BYTES, ConfigError
from pgsched.model.config import Config

app = typer.Typer(help="Work with pgsched.yaml, and Volcano's and YuniKorn's configuration.", no_args_is_help=True)


@app.command()
def check(
    file: Annotated[
        typer.FileText,
        typer.Argument(
            encoding="utf-8-sig",
            help="A pgsched.yaml, volcano-scheduler.conf or queues.yaml, a Helm values file, or manifests of "
            "ConfigMaps or Queues. - reads stdin.",
        ),
    ],
) -> None:
    """Say whether pgsched would accept a configuration, and what it would do. Exits with 1 if it would not."""
    # Imported here so that other commands start quickly.
    from pgsched.integrations.config import configure
    from pgsched.integrations.config_files import read_file
    from pgsched.integrations.plugins import catalog
    from pgsched.integrations.settings.drawing import draw as draw_settings
    from pgsched.integrations.yunikorn.drawing import draw

    installation = Installation()
    try:
        maps, queues = read_file(file.read(MAX_BYTES + 1), installation.namespace)
    except UnicodeDecodeError:
        _refuse(file.name, "it is not UTF-8 text: save it as UTF-8")
    except ConfigError as error:
        _refuse(file.name, str(error))
    config, _ = configure(None, maps, installation, catalog())
    for source in config.sources.values():
        for warning in source.warnings:
            note(f"warning: {warning}")
    if errors := [source.error.partition(": ")[2] for source in config.sources.values() if source.error]:
        _refuse(file.name, *errors)
    if VOLCANO in config.sources:
        typer.echo("\n".join(("Valid Volcano configuration.", *_policy(config))))
    if queues:
        typer.echo(printable(f"Valid Volcano Queues: {', '.join(queues)}."))
    if YUNIKORN in config.sources:
        typer.echo("\n".join(("Valid YuniKorn configuration.", *map(printable, draw(config)))))
    if SETTINGS in config.sources:
        policy = () if VOLCANO in config.sources else _policy(config)
        for line in (f"Valid {SETTINGS}.", *draw_settings(config), *policy, *_arguments(config)):
            typer.echo(printable(line))


def _policy(config: Config) -> Iterator[str]:
    rules = config.rules[VOLCANO]
    yield f"actions: {', '.join(config.actions)}"
    for number, tier in enumerate(config.tiers, 1):
        names = (f"{plugin.name} (not {', '.join(plugin.off)})" if plugin.off else plugin.name for plugin in tier)
        yield f"tier {number}: {', '.join(names)}"
    causes = {
        "for a higher priority": rules.preempt,
        "to restore a queue's share": rules.reclaim != "never",
        "whole gangs too": rules.whole_gangs and (rules.preempt or rules.reclaim != "never"),
        **{
            f"whole gangs to {rule}": size > 1 and not rules.whole_gangs
            for rule, size in rules.whole_gangs_up_to.items()
        },
    }
    yield f"evicts: {', '.join(cause for cause, holds in causes.items() if holds) or 'nothing'}"


def _arguments(config: Config) -> Iterator[str]:
    for plugin in (plugin for tier in config.tiers for plugin in tier if plugin.arguments):
        yield f"{plugin.name}: {', '.join(f'{name} {value}' for name, value in sorted(plugin.arguments.items()))}"


def _refuse(name: str, *errors: str) -> NoReturn:
    for error in errors:
        note(f"error: {name}: {error}")
    raise typer.Exit(1)
