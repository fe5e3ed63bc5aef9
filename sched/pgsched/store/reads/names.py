"""Names that someone may have meant."""

from pgsched.store.connection import Connection

_NEIGHBOURS = 200


def around(connection: Connection, namespace: str, name: str) -> set[str]:
    """The pods and apps of a namespace whose names sort near this one, and the latest to arrive."""
    sources = {"tasks": "name", "apps": "id", "arrival_history": "pod", "app_history": "app"}
    near = [
        f"""(SELECT {column} FROM sched.{table} WHERE namespace = %(namespace)s AND {column} {side} %(name)s
             ORDER BY {column} {order} LIMIT {_NEIGHBOURS})"""
        for table, column in sources.items()
        for side, order in (("<", "DESC"), (">=", "ASC"))
    ]
    latest = """SELECT unnest(ARRAY[pod, app]) FROM (SELECT * FROM sched.arrival_history ORDER BY at DESC LIMIT 500) a
                WHERE namespace = %(namespace)s"""
    rows = connection.execute(" UNION ".join([*near, latest]), {"namespace": namespace, "name": name})
    return {found for (found,) in rows}


def namespaces(connection: Connection) -> list[str]:
    """Every one that history knows, found by skipping through an index."""
    rows = connection.execute(
        """WITH RECURSIVE known (namespace) AS (
               SELECT min(namespace) FROM sched.app_step_history
               UNION ALL
               SELECT (SELECT min(namespace) FROM sched.app_step_history h WHERE h.namespace > known.namespace)
               FROM known WHERE namespace IS NOT NULL)
           SELECT namespace FROM known WHERE namespace IS NOT NULL LIMIT 2000"""
    )
    return [namespace for (namespace,) in rows]


def elsewhere(connection: Connection, among: list[str], name: str, app_ids: list[str]) -> list[str]:
    """Those of these namespaces that have had a pod of this name, or an app of one of these ids."""
    rows = connection.execute(
        """SELECT namespace FROM sched.arrival_history WHERE namespace = ANY (%(among)s) AND pod = %(name)s
           UNION SELECT namespace FROM sched.app_step_history WHERE namespace = ANY (%(among)s) AND app = ANY (%(ids)s)
           ORDER BY 1""",
        {"among": among, "name": name, "ids": app_ids},
    )
    return [namespace for (namespace,) in rows]


def owned_ids(connection: Connection, namespace: str, name: str) -> list[str]:
    """The ids of live apps that stand for an owner of this name, whatever its kind."""
    query = "SELECT id FROM sched.apps WHERE namespace = %s AND split_part(id, ':', 2) = %s LIMIT 10"
    return [found for (found,) in connection.execute(query, [namespace, name])]
