"""The options of `pgsched run` that change what objects mean."""

from dataclasses import dataclass

from pgsched.model.constraints import Selector

SETTINGS = "pgsched.yaml"
"""The source of a configuration that is no dialect's."""
PLAIN = "plain"
VOLCANO = "volcano"
YUNIKORN = "yunikorn"


@dataclass(frozen=True)
class Installation:
    scheduler_names: tuple[str, ...] = ("pgsched",)
    namespace: str = "pgsched"
    namespace_given: bool = False
    node_selector: Selector = ()
    ignored_provisioners: tuple[str, ...] = ()
    trust_users_outside: tuple[str, ...] = ()
    """The namespaces that the admission policy leaves out. With none, there is no policy."""
    instance: str = "pgsched"
    """The replica, as events name it."""
    shadow: bool = False
    """It only records where others place pods: those of `scheduler_names` or, with none, all."""
