"""Asks the leader to end an app."""

from pgsched.api.call import Call, Context, Permission, Refused
from pgsched.explain.lookup import nearest
from pgsched.store import leadership, queries
from pgsched.store.reads import leaders


class Kill(Call[str], frozen=True):
    needs = Permission.CONTROL

    namespace: str
    name: str

    def answer(self, context: Context) -> str:
        connection, key = context.connection, f"{self.namespace}/{self.name}"
        if leadership.led_by_shadow(connection):
            raise Refused("pgsched only watches this cluster (--shadow), so it kills nothing: use kubectl")
        if not queries.request_kill(connection, key, context.viewer.name):
            near = nearest(self.name, queries.app_ids(connection, self.namespace))
            hint = f"Did you mean {' or '.join(near)}?" if near else "`pgsched apps -A` lists them."
            raise Refused(f"there is no live app {self.name} in namespace {self.namespace}. {hint}")
        leader = leaders.last(connection)
        when = "" if leader and leader.active else " No scheduler is leading, so this will happen when one starts."
        return f"Asked for {key} to be killed.{when}"
