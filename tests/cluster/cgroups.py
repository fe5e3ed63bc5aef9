"""Control groups of the test's own, which the kubelet takes for the machine's."""

import contextlib
import os
from pathlib import Path

from cluster.shell import run
from pgsched.sandbox.process import wait_until

ROOT = Path("/sys/fs/cgroup")


@contextlib.contextmanager
def made():
    """Yield a new group in each hierarchy. Afterwards remove them, with the groups of all containers."""
    groups = []
    try:
        for parent in _parents():
            group = parent / f"pgsched-cluster-test-{os.getpid()}"
            groups.append(group)
            _make(group)
            _make(group / "servers")
        yield groups
    finally:
        for group in groups:
            wait_until(lambda group=group: _remove(group), f"{group} is empty")


def join(groups):
    for group in groups:
        (group / "cgroup.procs").write_text("0")


def mount_afresh():
    """Mount each hierarchy again. In a cgroup namespace, that shows only what is below the namespace's root."""
    for folder, kind, options in _hierarchies():
        run("umount", "--lazy", folder)
        run("mount", "--types", kind, "--options", options, kind, folder)


def _hierarchies():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    return [
        (Path(folder), kind, options)
        for _, folder, kind, options, *_ in mounts
        if kind in ("cgroup", "cgroup2") and Path(folder).is_relative_to(ROOT)
    ]


def _parents():
    """In cgroup v1, this process's own groups, so that their limits hold. In v2, those cannot have children too."""
    own = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for folder, kind, options in _hierarchies():
        if kind == "cgroup2":
            yield folder
        else:
            path = next(path for controllers, path in own if controllers.split(",")[0] in options.split(","))
            yield folder / path.lstrip("/")


def _make(group):
    group.mkdir()
    # A new cpuset of v1 has no processors or memory, and takes no process.
    if (group / "cpuset.cpu_exclusive").exists():
        for name in ("cpuset.cpus", "cpuset.mems"):
            (group / name).write_text((group.parent / name).read_text())


def _remove(group):
    with contextlib.suppress(OSError):
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
    return not group.exists()
