"""Names for the shell to complete."""

from typing import Literal

from pgsched.api.call import Call, Context, Permission
from pgsched.store.connection import Connection
from pgsched.store.reads import cluster, names


class Complete(Call[list[str]], frozen=True):
    needs = Permission.READ

    what: Literal["namespaces", "names", "queues", "nodes"]
    typed: str = ""
    namespace: str = ""

    def answer(self, context: Context) -> list[str]:
        return sorted(each for each in self._known(context.connection) if each.startswith(self.typed))

    def _known(self, connection: Connection) -> list[str]:
        match self.what:
            case "namespaces":
                return names.namespaces(connection)
            case "queues":
                return [spec.path for spec in cluster.queue_specs(connection)]
            case "nodes":
                return [node.node for node in cluster.nodes(connection)]
            case "names":
                return self._pods_and_apps(connection)

    def _pods_and_apps(self, connection: Connection) -> list[str]:
        if self.namespace:
            return list(names.around(connection, self.namespace, self.typed))
        namespace, slash, name = self.typed.partition("/")
        spaces = [namespace] if slash else [each for each in names.namespaces(connection) if each.startswith(namespace)]
        if len(spaces) != 1:
            return [f"{each}/" for each in spaces]
        return [f"{spaces[0]}/{each}" for each in names.around(connection, spaces[0], name)]
