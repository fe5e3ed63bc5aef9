"""Programs from conda-forge, fetched once into the user's cache."""

import fcntl
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pgsched.sandbox import SandboxError

# The major version is fixed because the embedded database's files outlive the cache.
POSTGRESQL = (f"postgresql={os.environ.get('PGSCHED_POSTGRES_VERSION') or 18}",)
KUBERNETES = ("kubernetes-server=1.34", "etcd")
KUBECTL = ("kubernetes-client=1.34",)


def cache_folder() -> Path:
    if chosen := os.environ.get("PGSCHED_CACHE_DIR"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        # PostgreSQL then runs as `nobody`, who cannot enter root's home. Unlike /tmp, only root can write here.
        return Path("/var/cache/pgsched")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgsched"


def fetch(*specs: str) -> Path:
    """Return the `bin` folder of these conda-forge packages, downloading them on first use."""
    prefix = cache_folder() / re.sub(r"[^\w.+]", "-", "+".join(specs))
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():
                    _download(specs, prefix, lock.fileno())
                    complete.touch()
        except OSError as error:
            raise SandboxError(f"cannot fill the cache: {error}. Set PGSCHED_CACHE_DIR to another folder.") from error
    return prefix / "bin"


def require_extra(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise SandboxError("local servers need the extra `sandbox`: run `pip install cryptography py-rattler`")


def _download(specs: tuple[str, ...], prefix: Path, lock_fd: int) -> None:
    names = " and ".join(specs)
    require_extra("rattler")
    print(f"Fetching {names} from conda-forge into {prefix.parent} (first use only)", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    if os.geteuid() == 0:
        prefix.parent.chmod(prefix.parent.stat().st_mode | 0o011)
    # A process of its own keeps the solver's memory and threads out of a scheduler that runs for months.
    # It shares the lock, so it cannot collide with the next caller even if this one is killed.
    command = [sys.executable, "-m", "pgsched.sandbox.download", str(prefix), *specs]
    if subprocess.run(command, umask=0o022, pass_fds=[lock_fd]).returncode:
        raise SandboxError(f"could not fetch {names} from conda-forge. Check the network and try again.")
