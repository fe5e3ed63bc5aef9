"""Child processes that never outlive their parent, and waiting for them."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pgsched.sandbox import SandboxError

# A shell stays behind in the child's process group, reading a pipe that only the parent holds. The pipe closes
# however the parent dies. PR_SET_PDEATHSIG would instead follow the spawning thread, and is lost on setuid.
# The pipe comes in as standard output: a background job loses standard input, and higher numbers may be in use.
_TETHER = '(read _ <&1; kill -s "$0" 0) & exec "$@" >&2'

# Servers get none of the user's PG* or ETCD_* settings.
SERVER_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}


class Child:
    """A running program whose output is appended to `log_path`. `options` go to `subprocess.Popen`."""

    def __init__(
        self, command: Sequence[object], log_path: Path, *, orphan_signal: str = "KILL", **options: Any
    ) -> None:
        self.log_path = log_path
        read_fd, write_fd = os.pipe()
        self._tether = os.fdopen(write_fd, "wb")
        with log_path.open("ab") as log, os.fdopen(read_fd, "rb") as far_end:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, orphan_signal, *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=far_end,
                stderr=log,
                start_new_session=True,
                **options,
            )
        self.pid = self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait(self, timeout_s: float = 60) -> int:
        """Wait for the program to exit, and return its exit status."""
        status = self._process.wait(timeout_s)
        self._tether.close()
        return status

    def stop(self, how: signal.Signals = signal.SIGTERM, timeout_s: float = 30) -> int:
        """Send a signal and return the exit status. A program that overstays `timeout_s` is killed."""
        self._process.send_signal(how)
        self.thaw()
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(timeout_s)
        return self.kill()

    def kill(self) -> int:
        self._process.kill()
        return self.wait()

    def freeze(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def wait_until(self, check: Callable[[], object], what: str, timeout_s: float = 120) -> None:
        """Wait for `check`, but fail at once, with the end of the log, if the program exits."""

        def passes() -> object:
            if not self.running:
                raise self.failure(f"exit status {self.wait()} while waiting until {what}")
            return check()

        if not _poll(passes, timeout_s):
            raise self.failure(f"waited {timeout_s:g} s in vain until {what}")

    def failure(self, summary: str) -> SandboxError:
        return SandboxError("\n".join([f"{summary}. {self.log_path.name} ends:", *self.log.splitlines()[-10:]]))


def wait_until(check: Callable[[], object], what: str, timeout_s: float = 60) -> None:
    if not _poll(check, timeout_s):
        raise SandboxError(f"waited {timeout_s:g} s in vain until {what}")


def _poll(check: Callable[[], object], timeout_s: float) -> bool:
    started = time.monotonic()
    while not check():
        waited_s = time.monotonic() - started
        if waited_s > timeout_s:
            return False
        time.sleep(min(0.02 + waited_s / 20, 0.25))
    return True


def free_port() -> int:
    """A loopback port below the ephemeral range, so no outgoing connection takes it while its server restarts."""
    for port in random.SystemRandom().sample(range(12000, 32000), 100):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise SandboxError("found no free port on 127.0.0.1")


def write_private(path: Path, text: str) -> Path:
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    return path
