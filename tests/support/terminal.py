"""A shell that keeps its variables and background jobs between commands, as a user's terminal does."""

import contextlib
import os
import shlex
import signal
import subprocess


class Terminal:
    def __init__(self, folder, env):
        self._output = folder / "terminal-output"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._shell = subprocess.Popen(["bash"], cwd=folder, env=env, text=True, start_new_session=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()

    def run(self, command):
        """Return what it printed. It must succeed."""
        self._output.unlink(missing_ok=True)  # A background job keeps the old file.
        script = f"{{ {command}\n}} </dev/null >{shlex.quote(str(self._output))} 2>&1; echo $?"
        print(script, file=self._shell.stdin, flush=True)
        status, printed = self._shell.stdout.readline().strip(), self._output.read_text()
        assert status == "0", f"{command} exited with {status}:\n{printed}"
        return printed
