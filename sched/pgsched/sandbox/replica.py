"""A real `pgsched run` process."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import urllib3

from pgsched.sandbox.process import Child, free_port

PGSCHED = (sys.executable, "-m", "pgsched")


def environment(database_url: str) -> dict[str, str]:
    """This process's environment without its pgsched options. The URL goes here to keep its password out of `ps`."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PGSCHED_")}
    return inherited | {"PGSCHED_DATABASE_URL": database_url}


class Replica(Child):
    """One scheduler, with its HTTP server at `url`."""

    def __init__(
        self,
        kubeconfig: Path,
        database_url: str,
        log_path: Path,
        *options: str,
        env: Mapping[str, str] | None = None,
    ) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        command = [*PGSCHED, "run", f"--kubeconfig={kubeconfig}", f"--listen={address}", *options]
        super().__init__(command, log_path, env=environment(database_url) | dict(env or {}))

    def http_get(self, path: str) -> urllib3.BaseHTTPResponse:
        return urllib3.request("GET", self.url + path, retries=False, timeout=10)

    def is_ready(self) -> bool:
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return self.http_get("/readyz").status == 200
        return False

    def wait_ready(self) -> Self:
        self.wait_until(self.is_ready, "the scheduler is ready", 60)
        return self
