"""The options of `pgsched run` that change what objects mean."""

from dataclasses import dataclass

from pgsched.model.constraints import Selector

PLAIN = "plain"
VOLCANO = "volcano"
YUNIKORN = "yunikorn"

_USUAL_NAMESPACES = {VOLCANO: "volcano-system", YUNIKORN: "yunikorn"}


@dataclass(frozen=True)
class Installation:
    scheduler_names: tuple[str, ...] = ("pgsched",)
    namespace: str = "pgsched"
    namespace_given: bool = False
    node_selector: Selector = ()
    ignored_provisioners: tuple[str, ...] = ()
    instance: str = "pgsched"
    """The replica, as events name it."""
    shadow: bool = False
    """It only records where others place pods: those of `scheduler_names` or, with none, all."""

    @property
    def volcano_namespaces(self) -> frozenset[str]:
        """Where Volcano's scheduler is looked for. In any other, a tenant's pod could pass for it."""
        return frozenset({self.namespace, _USUAL_NAMESPACES[VOLCANO], "kube-system"})

    def config_namespaces(self, dialect: str) -> tuple[str, ...]:
        """Where a dialect's ConfigMaps are looked for, best first."""
        usual = _USUAL_NAMESPACES[dialect]
        return (
            (self.namespace, usual)
            if dialect in self.scheduler_names and usual != self.namespace
            else (self.namespace,)
        )
