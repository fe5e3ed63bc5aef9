"""Why a pod or an app waits, runs where it does, or ended."""

from typing import Annotated

import msgspec

from pgsched.api.call import Call, Context, Permission
from pgsched.explain import lookup
from pgsched.explain.advice.adviser import SERVER_PODS, Adviser
from pgsched.explain.explanation import Explanation, Kind


class Why(Call[Explanation], frozen=True):
    needs = Permission.READ

    namespace: str
    name: str
    kind: Kind | None = None
    uid: str = ""
    anywhere: bool = False
    """Look for the name in every namespace first."""
    steps: Annotated[int, msgspec.Meta(ge=1)] = 20_000

    def answer(self, context: Context) -> Explanation:
        connection, namespace, name = context.connection, self.namespace, self.name
        if self.anywhere and (spaces := lookup.namespaces_with(connection, name)):
            if len(spaces) > 1:
                raise lookup.Unknown(f"{len(spaces)} namespaces have had a {name}", (f"{s}/{name}" for s in spaces[:5]))
            [namespace] = spaces
        found = lookup.find(connection, namespace, name, self.kind, self.uid)
        return lookup.explain(
            connection, found, context.now, Adviser(self.steps, SERVER_PODS if context.in_server else None)
        )
