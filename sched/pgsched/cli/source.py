"""Where a command gets its answers: from a database, or through a server."""

import functools
import getpass
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from pgsched.cli import KUBECTL_PLUGIN, database
from pgsched.cli.messages import fail

if TYPE_CHECKING:
    from pgsched.api.call import Call
    from pgsched.cli.remote import Remote

T = TypeVar("T")


def _option(metavar: str, help: str, envvar: str | None = None) -> Any:
    return Annotated[
        str | None, typer.Option(metavar=metavar, help=help, envvar=envvar, rich_help_panel="Where to ask")
    ]


_OPTIONS = {
    "database_url": _option(
        "URL",
        "postgresql://USER:PASSWORD@HOST/DATABASE, or file:PATH to read that from a file.",
        "PGSCHED_DATABASE_URL",
    ),
    "server": _option("URL", "pgsched's own https://HOST:PORT. It is shown your token.", "PGSCHED_SERVER"),
    "server_ca": _option("FILE", "The authority of that server's certificate.", "PGSCHED_SERVER_CA"),
    "service": _option(
        "NAMESPACE/NAME",
        "pgsched's Service, for a port-forward. It is shown your token. Without any of these: the embedded database "
        "if you have one, else the Service that your cluster names.",
        "PGSCHED_SERVICE",
    ),
    "kubeconfig": _option("FILE", "Without it: $KUBECONFIG, ~/.kube/config, or the pod's service account."),
    "context": _option("NAME", "The kubeconfig's context."),
    "token_file": _option("FILE", "A token to show pgsched instead of the kubeconfig's.", "PGSCHED_TOKEN_FILE"),
}
_PLACES = ("database_url", "server", "service")


class Source:
    def __init__(self, invocation: typer.Context) -> None:
        self._given: dict[str, str] = {name: invocation.params.get(name) or "" for name in _OPTIONS}
        origins = {name: invocation.get_parameter_source(name) for name in _OPTIONS if self._given[name]}
        self._typed = {name for name, origin in origins.items() if origin and origin.name == "COMMANDLINE"}
        self._is_plugin = invocation.find_root().info_name == KUBECTL_PLUGIN

    @property
    def namespace(self) -> str:
        """For a command that names none."""
        heeds_context = self._place != "database_url" or self._is_plugin or self._names_cluster
        return self._remote.namespace if heeds_context else "default"

    def ask(self, call: "Call[T]", timeout_s: float = database.TIMEOUT_S) -> T:
        """A refusal ends the command."""
        import msgspec

        from pgsched.api import wire
        from pgsched.api.call import Refused

        try:
            arguments = wire.arguments_of(call)
        except Refused as error:
            fail(error)
        if self._place == "database_url":
            return call.decode_answer(self._from_database(call, timeout_s))
        server, service = (self._given[name] if name == self._place else "" for name in ("server", "service"))
        try:
            return call.decode_answer(self._remote.ask(server, service, type(call).__name__, arguments, timeout_s))
        except (msgspec.DecodeError, UnicodeDecodeError):
            fail("the server's answer is not of the expected form: use the same version of pgsched as it runs")

    @property
    def _names_cluster(self) -> bool:
        return bool(self._typed & {"kubeconfig", "context"})

    @functools.cached_property
    def _place(self) -> str:
        """The command line overrules the environment, whose database may well be another cluster's."""
        typed = [name for name in _PLACES if name in self._typed]
        if len(typed) > 1:
            fail("give only one of --database-url, --server and --service")
        inherited = [name for name in _PLACES if self._given[name]]
        if self._names_cluster and "database_url" in inherited:
            inherited.remove("database_url")
        if typed or inherited:
            return (typed or inherited)[0]
        if self._is_plugin or self._names_cluster:
            return "service"
        return "database_url" if database.has_embedded() or not self._remote.has_kubeconfig else "service"

    @functools.cached_property
    def _remote(self) -> "Remote":
        from pgsched.cli.remote import Remote

        return Remote(**{name: value for name, value in self._given.items() if name not in _PLACES})

    def _from_database(self, call: "Call[Any]", timeout_s: float) -> bytes:
        import msgspec

        from pgsched.api.call import Context
        from pgsched.model.viewers import Viewer

        url = self._given["database_url"]
        with database.writing(url) if call.needs.writes else database.snapshot(url, timeout_s) as (connection, now):
            # It takes the form that it would travel in, so that a command prints the same either way.
            return msgspec.json.encode(call.answer(Context(connection, now, Viewer(_user()), call.needs.writes)))


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the options that choose a Source in the place of a command's parameter `source`."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    own = inspect.signature(command).parameters.values()
    parameters = [
        *(each.replace(kind=keyword) for each in own if each.name != "source"),
        *(inspect.Parameter(name, keyword, default=None, annotation=option) for name, option in _OPTIONS.items()),
        inspect.Parameter("invocation", keyword, annotation=typer.Context),
    ]

    @functools.wraps(command)
    def run(invocation: typer.Context, **given: Any) -> None:
        command(**{name: value for name, value in given.items() if name not in _OPTIONS}, source=Source(invocation))

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return ""
