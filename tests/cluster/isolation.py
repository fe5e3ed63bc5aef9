"""Keeps the cluster off the machine.

The tests run in process, mount, network and cgroup namespaces of their own. When the first process there ends, the
kernel kills the others, and the mounts and the network go with them. So no fixture has to stop what it started.
"""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import traceback
from pathlib import Path

from cluster import cgroups
from cluster.shell import run as shell

HOST_NAME = "cluster-test"
SCRATCH = Path("/var/lib/cluster-test")
"""In memory, as is all of /var/lib."""
ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_MACHINE_NETWORK = SCRATCH / "machine-network"
_libc = ctypes.CDLL(None, use_errno=True)
_MOUNT, _CGROUP, _UTS, _IPC, _PID, _NET = 0x20000, 0x2000000, 0x4000000, 0x8000000, 0x20000000, 0x40000000
_PR_SET_PDEATHSIG = 1


def run(command, programs):
    """Run the command as if the packages in the folder `programs` were installed, and return its exit status."""
    with cgroups.made() as groups:
        _call("unshare", _PID)
        first = os.fork()
        if first == 0:
            _be_first_process(command, programs, groups)
        try:
            return os.waitstatus_to_exitcode(os.waitpid(first, 0)[1])
        except KeyboardInterrupt:
            for ending in ENDINGS:
                signal.signal(ending, signal.SIG_IGN)
            os.kill(first, signal.SIGKILL)
            os.waitpid(first, 0)
            raise


def is_isolated():
    return _MACHINE_NETWORK.exists()


@contextlib.contextmanager
def machine_network():
    """Meanwhile, this thread and the programs that it starts can download."""
    with open("/proc/thread-self/ns/net") as own, open(_MACHINE_NETWORK) as outer:
        _call("setns", outer.fileno(), _NET)
        try:
            yield
        finally:
            _call("setns", own.fileno(), _NET)


def _be_first_process(command, programs, groups):
    status = 1
    try:
        _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
        cgroups.join(groups)
        _call("unshare", _MOUNT | _CGROUP | _UTS | _IPC)
        cgroups.join(group / "servers" for group in groups)
        _cover_files(programs)
        _cover_kernel_settings()
        _leave_network()
        child = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(SCRATCH / "tmp")})
        while (ended := os.wait())[0] != child.pid:
            pass  # An orphan, such as a container's shim.
        status = os.waitstatus_to_exitcode(ended[1])
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _cover_files(programs):
    resolver = Path("/etc/resolv.conf").read_text()  # It may be a link into /run.
    shell("mount", "--make-rprivate", "/")
    shell("mount", "--types", "proc", "proc", "/proc")
    cgroups.mount_afresh()
    for folder in ("/run", "/var/lib", "/var/log"):
        shell("mount", "--types", "tmpfs", "--options", "mode=755", "tmpfs", folder)
    _overlay("/etc")
    _overlay("/usr", programs / "usr")
    Path("/etc/resolv.conf").unlink()
    Path("/etc/resolv.conf").write_text(resolver)
    (SCRATCH / "tmp").mkdir()
    # The kubelet needs this. Since all were made private, they are shared with no mount of the machine's.
    shell("mount", "--make-rshared", "/")


def _overlay(folder, *additions):
    """What is written to the folder from now on stays in memory."""
    changes, work = SCRATCH / f"overlays{folder}/changes", SCRATCH / f"overlays{folder}/work"
    changes.mkdir(parents=True)
    work.mkdir()
    options = f"lowerdir={':'.join(map(str, [*additions, folder]))},upperdir={changes},workdir={work}"
    shell("mount", "--types", "overlay", "--options", options, "overlay", folder)


def _cover_kernel_settings():
    """These belong to no namespace. The kubelet is shown the values that it would otherwise set."""
    for folder in ("/proc/sys/vm", "/proc/sys/kernel"):
        shell("mount", "--bind", "--options", "ro", folder, folder)
    for setting, value in {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}.items():
        stand_in = SCRATCH / Path(setting).name
        stand_in.write_text(f"{value}\n")
        shell("mount", "--bind", stand_in, f"/proc/sys/{setting}")


def _leave_network():
    _MACHINE_NETWORK.touch()
    shell("mount", "--bind", "/proc/self/ns/net", _MACHINE_NETWORK)
    _call("unshare", _NET)
    socket.sethostname(HOST_NAME)


def _call(function, *arguments):
    if getattr(_libc, function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
