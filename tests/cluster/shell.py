"""Running a program to its end."""

import subprocess

from pgsched.sandbox import SandboxError


def run(*command, **options):
    """Return what the program prints, or fail with it."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise SandboxError(f"exit status {done.returncode} from {' '.join(words)}\n{done.stdout}{done.stderr}")
    return done.stdout
