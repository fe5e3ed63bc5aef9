"""Advice on the state that the database holds."""

from pgsched.explain.advice.report import HELP, advise
from pgsched.explain.explanation import Explanation, Section
from pgsched.integrations.plugins import registry
from pgsched.model.config import Config
from pgsched.model.decisions import AppRow
from pgsched.store import records
from pgsched.store.connection import Connection
from pgsched.store.reads import dump, leaders
from pgsched.store.reads.viewing import viewer_of


def sections(connection: Connection, told: Explanation, now: float, steps: int, most_pods: int | None) -> list[Section]:
    if (leader := leaders.last(connection)) and leader.installation.get("shadow"):
        return []  # Another scheduler decides, by rules of its own.
    if most_pods and dump.has_more_pods(connection, most_pods):
        command = f"pgsched why --{told.kind} {told.namespace}/{told.name}"
        line = f"The cluster is too large to try changes here. With a database URL, the command `{command}` does."
        return [Section(HELP, [line])]
    installed, app_key = registry().plugins, f"{told.namespace}/{told.app}"  # It loads the integrations' kinds too.
    state = [record for chunk in records.read(connection) for record in chunk]
    listed = {plugin.name for each in state if isinstance(each, Config) for tier in each.tiers for plugin in tier}
    if missing := sorted(listed - installed.keys()):
        return [Section(HELP, [f"No change can be tried here, where the plugin {missing[0]} is not installed."])]
    if not any(isinstance(each, AppRow) and each.key == app_key for each in state):
        return []
    return advise(viewer_of(connection), state, app_key, told.uid if told.kind == "pod" else "", now, steps)
