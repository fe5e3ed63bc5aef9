"""Requests as the database would hand them to the engine."""

from itertools import count

from pgsched.model.requests import Request

_ids = count(1)


def request(command, app_key, uid, by="someone", is_admin=True, reason="", members=(), **arguments):
    namespace, _, app_id = app_key.partition("/")
    return Request(str(next(_ids)), command, app_id, namespace, uid, arguments, by, is_admin, reason, members=members)
