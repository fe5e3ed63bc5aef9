"""Processor time and memory of running processes, from /proc."""

import contextlib
import os
from pathlib import Path


def cpu_s(pid: int) -> float:
    """User and system time of a process and its children, living or ended."""
    return sum(int(ticks) for each in _family(pid) for ticks in _stat(each)[11:15]) / os.sysconf("SC_CLK_TCK")


def machine_s() -> dict[str, float]:
    """The processor time of the control plane that this process has started, and the cores' idle time."""
    by_program = {Path(f"/proc/{each}/comm").read_text().strip(): each for each in _family(os.getpid())}
    idle, waiting_for_disk = map(int, Path("/proc/stat").read_text().split()[4:6])
    return {
        "api_server_cpu_s": cpu_s(by_program["kube-apiserver"]),
        "etcd_cpu_s": cpu_s(by_program["etcd"]),
        "idle_s": (idle + waiting_for_disk) / os.sysconf("SC_CLK_TCK"),
    }


def memory_mib(pid: int) -> dict[str, float]:
    return {"rss_mib": _mib(pid, "VmRSS"), "peak_mib": _mib(pid, "VmHWM")}


def postgres_mib(pid: int) -> float:
    """Every process's private pages, and the shared ones of the largest sharer, which counts shared buffers once."""
    family = _family(pid)
    return max(_mib(each, "RssShmem") for each in family) + sum(_mib(each, "RssAnon") for each in family)


def _stat(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat from the state on, or none if the process has gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def _family(pid: int) -> list[int]:
    return [pid, *(int(each) for each in os.listdir("/proc") if each.isdigit() and _stat(each)[1:2] == [str(pid)])]


def _mib(pid: int, field: str) -> float:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) / 1024
    return 0.0
