"""Runs the real entry points in this process, which spares each command the start of an interpreter."""

import contextlib
import io
import os
import sys
import time
from typing import NamedTuple
from unittest import mock

from pgsched.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str


def pgsched(*words, entry=main.main, **env):
    """Without the options or the kubeconfig of whoever runs the tests."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PGSCHED_", "KUBE"))}
    nowhere = {"KUBECONFIG": f"{os.devnull}/none", "XDG_DATA_HOME": f"{os.devnull}/none"}
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.dict(os.environ, kept | nowhere | {name: str(value) for name, value in env.items()}, clear=True),
        mock.patch.object(sys, "argv", ["pgsched", *map(str, words)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            time.tzset()
            entry()
        except SystemExit as end:
            status = end.code or 0
    time.tzset()
    if isinstance(status, str):
        return Done(1, out.getvalue(), f"{err.getvalue()}{status}\n")
    return Done(status, out.getvalue(), err.getvalue())


def kubectl_pgsched(*words, **env):
    return pgsched(*words, entry=main.kubectl_plugin, **env)
