"""What a kubelet reports of a pod that starts and of one that ends, as strategic merge patches to its status."""

from datetime import UTC, datetime

from pgsched.sandbox.objects import Json

TERMINATED, KILLED = 143, 137
"""The exit codes of a process that SIGTERM ends, and of one that SIGKILL ends."""


def running(pod: Json, at: float) -> Json:
    stamp, spec = _timestamp(at), pod["spec"]
    up, done = {"running": {"startedAt": stamp}}, _terminated(0, stamp, stamp)
    return {
        "phase": "Running",
        "startTime": stamp,
        "conditions": _conditions(True, stamp, "Initialized", "ContainersReady", "Ready"),
        "initContainerStatuses": [
            _container(each, up if each.get("restartPolicy") == "Always" else done)
            for each in spec.get("initContainers", [])
        ],
        "containerStatuses": [_container(each, up) for each in spec["containers"]],
    }


def ended(pod: Json, at: float, exit_code: int) -> Json:
    """Every container that still runs exits with this code."""
    stamp = _timestamp(at)

    def statuses(containers: str, field: str) -> list[Json]:
        states = {each["name"]: each["state"] for each in pod["status"].get(field, [])}
        return [
            _container(each, _final_state(states.get(each["name"], {}), exit_code, stamp))
            for each in pod["spec"].get(containers, [])
        ]

    return {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": _conditions(False, stamp, "ContainersReady", "Ready"),
        "initContainerStatuses": statuses("initContainers", "initContainerStatuses"),
        "containerStatuses": statuses("containers", "containerStatuses"),
    }


def _final_state(state: Json, exit_code: int, stamp: str) -> Json:
    if "terminated" in state:
        return state
    if "running" in state:
        return _terminated(exit_code, state["running"]["startedAt"], stamp)
    return {"terminated": {"exitCode": exit_code, "reason": "ContainerStatusUnknown"}}


def _terminated(exit_code: int, started: str, finished: str) -> Json:
    reason = "Error" if exit_code else "Completed"
    return {"terminated": {"exitCode": exit_code, "reason": reason, "startedAt": started, "finishedAt": finished}}


def _container(container: Json, state: Json) -> Json:
    runs = "running" in state
    identity = {"name": container["name"], "image": container["image"], "imageID": ""}
    return identity | {"state": state, "started": runs, "ready": runs, "restartCount": 0}


def _conditions(status: bool, stamp: str, *kinds: str) -> list[Json]:
    return [{"type": kind, "status": str(status), "lastTransitionTime": stamp} for kind in kinds]


def _timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
