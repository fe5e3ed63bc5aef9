"""A private PostgreSQL server: the sandbox's, and the embedded default of `pgsched run`."""

import contextlib
import fcntl
import os
import pwd
import secrets
import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pgsched.sandbox import SandboxError, programs
from pgsched.sandbox.process import SERVER_ENVIRONMENT, Child, free_port, write_private

USER = "pgsched"
# An orphaned server gives its backends 5 s to quit.
_ORPHAN_EXIT_S = 7


class Postgres:
    """A durable server on loopback, behind a password. Its data stays in `folder` from one use to the next."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.port = free_port()
        self._data = self.folder / "data"
        self.bin = programs.fetch(*programs.POSTGRESQL)
        self._server: Child | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        assert self._server
        return self._server.pid

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}:{(self.folder / 'password').read_text()}@127.0.0.1:{self.port}/{database}"

    @property
    def running(self) -> bool:
        return self._server is not None and self._server.running

    def start(self) -> None:
        """Start the server, or start it again on the same port, and wait until it takes connections."""
        self.stop()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked() as lock_fd:
            if not self._data.exists():
                self._initialise(lock_fd)
            # The lock shows that no server is left, whichever process has the recorded id by now.
            (self._data / "postmaster.pid").unlink(missing_ok=True)
            write_private(self.folder / "url", self.url())
            with _handed_over(self._data) as (data, data_fd):
                settings = ["-h", "127.0.0.1", "-p", self.port, "-k", "", "-c", "max_connections=200"]
                self._server = self._spawn("postgres", ["-D", data, *settings], lock_fd, data_fd)
        try:
            self._server.wait_until(self._ready, "PostgreSQL is ready")
        except BaseException:
            self.crash()
            raise

    def stop(self) -> None:
        if self._server:
            self._server.stop(signal.SIGINT)

    def crash(self) -> None:
        """End every server process without a checkpoint, so that the next start has to replay the log."""
        if self._server:
            self._server.stop(signal.SIGQUIT)

    def _ready(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return (self._data / "postmaster.pid").read_text().split()[-1:] == ["ready"]
        return False

    @contextlib.contextmanager
    def _locked(self) -> Iterator[int]:
        """Take the folder's lock. Server processes inherit it, so it lasts until the last of them is gone."""
        deadline = time.monotonic() + _ORPHAN_EXIT_S
        with open(self.folder / "lock", "w") as lock:
            while not _try_lock(lock.fileno()):
                if time.monotonic() > deadline:
                    raise SandboxError(
                        f"another pgsched is using the database in {self.folder}. Stop it, or pass --database-url."
                    )
                time.sleep(0.05)
            yield lock.fileno()

    def _initialise(self, lock_fd: int) -> None:
        unfinished = self.folder / "data.new"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(mode=0o700)
        password = write_private(self.folder / "password", secrets.token_hex(16))
        with _handed_over(unfinished) as (data, data_fd), _handed_over(password) as (password_file, password_fd):
            settings = ["-U", USER, "-A", "scram-sha-256", f"--pwfile={password_file}", "-E", "UTF8", "--locale=C"]
            initdb = self._spawn("initdb", ["-D", data, *settings], lock_fd, data_fd, password_fd)
            if initdb.wait(300):
                raise initdb.failure("initdb failed")
        unfinished.rename(self._data)

    def _spawn(self, program: str, arguments: list[object], *fds: int) -> Child:
        account: dict[str, Any] = {}
        if nobody := _stand_in_for_root():
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        return Child(
            [self.bin / program, *arguments],
            self.folder / "postgres.log",
            orphan_signal="QUIT",
            env=SERVER_ENVIRONMENT,
            cwd="/",
            pass_fds=fds,
            **account,
        )


@contextlib.contextmanager
def embedded(folder: Path) -> Iterator[str]:
    """Run a server on the data in `folder`, made on first use, and yield its URL, which holds the password.

    The server stops with the block or with this process. Raises SandboxError if the folder is in use.
    """
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(Postgres(folder))
        except OSError as error:
            raise SandboxError(f"cannot keep a database in {folder}: {error}. Pass --database-url.") from error
        yield server.url()


def running_url(folder: Path) -> str | None:
    """The URL of the server that some process is running on `folder`, if there is one."""
    with contextlib.suppress(FileNotFoundError), open(folder / "lock") as lock:
        if not _try_lock(lock.fileno(), fcntl.LOCK_SH):
            return (folder / "url").read_text()
    return None


def _try_lock(fd: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _stand_in_for_root() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


@contextlib.contextmanager
def _handed_over(path: Path) -> Iterator[tuple[str, int]]:
    """Yield the name by which the server reaches `path`, and a descriptor that it must inherit.

    Going through the descriptor lets `nobody` use data inside root's home while the folders above stay closed.
    """
    fd = os.open(path, os.O_RDONLY)
    try:
        if nobody := _stand_in_for_root():
            os.fchown(fd, nobody.pw_uid, nobody.pw_gid)
        yield (f"/proc/self/fd/{fd}" if nobody else str(path)), fd
    finally:
        os.close(fd)
