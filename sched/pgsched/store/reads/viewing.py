"""Whose eyes a connection reads with. For a tenant, each table in a query is replaced by what its policy leaves.

So a read that gives no thought to tenants sees only the viewer's rows. One that must count everyone's is marked
`unfiltered`, and answers for the names that it returns.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import msgspec
from sqlalchemy import ClauseElement, Table
from sqlalchemy.dialects import postgresql
from sqlalchemy.dialects.postgresql.psycopg import PGCompiler_psycopg

from pgsched.model.viewers import SEES_ALL, Viewer
from pgsched.model.waits import Wait
from pgsched.store.connection import Connection
from pgsched.store.reads import policies
from pgsched.store.reads.expressions import Query

P = ParamSpec("P")
T = TypeVar("T")

_DIALECT = postgresql.psycopg.dialect()  # type: ignore[no-untyped-call]
_OPTIONS = {"render_postcompile": True}
_OF_A_WAIT = frozenset(Wait.__struct_fields__)


class _Sight(NamedTuple):
    viewer: Viewer
    is_filtered: bool


_UNLIMITED = _Sight(SEES_ALL, is_filtered=False)
_sights = WeakKeyDictionary[Connection, _Sight]()


def viewer_of(connection: Connection) -> Viewer:
    return _sights.get(connection, _UNLIMITED).viewer


@contextmanager
def looking(connection: Connection, viewer: Viewer, *, is_filtered: bool = True) -> Iterator[None]:
    before = _sights.get(connection, _UNLIMITED)
    _sights[connection] = _Sight(viewer, is_filtered and not viewer.sees_all)
    try:
        yield
    finally:
        _sights[connection] = before


def unfiltered(read: Callable[Concatenate[Connection, P], T]) -> Callable[Concatenate[Connection, P], T]:
    """Lets a read see every tenant's rows."""

    @wraps(read)
    def of_everyone(connection: Connection, /, *arguments: P.args, **options: P.kwargs) -> T:
        with looking(connection, viewer_of(connection), is_filtered=False):
            return read(connection, *arguments, **options)

    return of_everyone


def compiled(connection: Connection, statement: ClauseElement) -> tuple[str, dict[str, Any]]:
    """The text and the parameters, for psycopg."""
    viewer, is_filtered = _sights.get(connection, _UNLIMITED)
    done = _ForTenant(viewer, statement) if is_filtered else statement.compile(None, _DIALECT, compile_kwargs=_OPTIONS)
    return str(done), dict(done.params or {})


def with_waits_seen(connection: Connection, rows: str) -> str:
    """A tenant's own rows can hold a wait that names others. This finds each in their JSON, wherever it is."""
    viewer = viewer_of(connection)

    def seen(value: dict[str, Any]) -> Any:
        try:
            wait = msgspec.convert(value, Wait) if "code" in value and value.keys() <= _OF_A_WAIT else None
        except msgspec.ValidationError:  # A cause, or someone's labels.
            return value
        return value if wait is None or (shown := wait.seen_by(viewer)) == wait else msgspec.to_builtins(shown)

    return rows if viewer.sees_all or '"code"' not in rows else json.dumps(json.loads(rows, object_hook=seen))


class _ForTenant(PGCompiler_psycopg):
    def __init__(self, viewer: Viewer, statement: ClauseElement) -> None:
        self._viewer, self._is_in_policy = viewer, False
        super().__init__(_DIALECT, statement, compile_kwargs=_OPTIONS)

    def visit_table(self, table: Table, *arguments: Any, **options: Any) -> str:
        plain: str = super().visit_table(table, *arguments, **options)  # type: ignore[no-untyped-call]
        if self._is_in_policy or not plain:
            return plain
        rows, alias = self._in_its_place(policies.visible(self._viewer, table)), options.get("enclosing_alias")
        return rows if alias is not None and alias.element is table else f"{rows} AS {table.schema}_{table.name}"

    def visit_column(self, column: Any, *arguments: Any, **options: Any) -> str:
        plain = super().visit_column(column, *arguments, **options)
        return plain.replace(".", "_", 1) if isinstance(column.table, Table) and not self._is_in_policy else plain

    def visit_function(self, func: Any, *arguments: Any, **options: Any) -> str:
        if self._is_in_policy or "audit" not in func.packagenames:
            return super().visit_function(func, *arguments, **options)
        if func.name != "usage_between":
            raise LookupError(f"nothing says what a tenant may see of audit.{func.name}")
        return self._in_its_place(policies.visible_usage(self._viewer, *func.clauses))

    def _in_its_place(self, query: Query) -> str:
        self._is_in_policy = True
        try:
            return f"({self.process(query, asfrom=True, **_OPTIONS)})"
        finally:
            self._is_in_policy = False
