"""Whether preemption can fail an app's Job for good, or has, and the policy that avoids it."""

from pgsched.explain.words import count
from pgsched.model.owners import JOB, Backoff, Owner
from pgsched.store.connection import Connection
from pgsched.store.reads import owners
from pgsched.store.reads.apps import App

_REMEDY = (
    "To have evicted pods not count, give the Job `podFailurePolicy: {rules: [{action: Ignore, onPodConditions: "
    "[{type: DisruptionTarget}]}]}` before any other rule, and `restartPolicy: Never`."
)
_OUT_OF_RETRIES = ("BackoffLimitExceeded", "FailedIndexes", "MaxFailedIndexesExceeded", "PodFailurePolicy")


def risk(connection: Connection, app: App) -> list[str]:
    """For one that runs."""
    return risk_to(_jobs(connection, app), app.running)


def risk_to(jobs: list[Owner], running: int) -> list[str]:
    """A Job that has only some of the app's pods is named only if those are known to be enough."""
    for job in jobs:
        is_part = len(jobs) > 1 or job.parallelism is not None
        pods = min(running, job.parallelism or 1) if is_part else running
        if job.backoff and not job.outcome and (why := _danger(job.backoff, pods)):
            return [f"Preemption can fail Job {job.name} for good: {why}. That makes it the last choice.", _REMEDY]
    return []


def _danger(backoff: Backoff, pods: int) -> str:
    if backoff.at_once:
        return "its podFailurePolicy gives up on an evicted pod"
    if pods > backoff.limit - backoff.failed:
        used = f", of which it has used {backoff.failed:,}" * bool(backoff.failed)
        return f"evicting its {count(pods, 'pod')} would exceed its backoffLimit of {backoff.limit:,}{used}"
    if backoff.per_index is not None:
        return f"an eviction counts against the backoffLimitPerIndex of {backoff.per_index:,}"
    return ""


def aftermath(connection: Connection, app: App, evicted: int) -> list[str]:
    """For one that has failed after so many of its pods were evicted."""
    if not (evicted and app.failure and app.failure.partition(":")[0] in _OUT_OF_RETRIES):
        return []
    failed = [job for job in _jobs(connection, app) if job.outcome == "failed"]
    if failed and not any(job.backoff for job in failed):
        return []
    unless = "" if failed else ", unless its podFailurePolicy ignored them"
    return [f"pgsched evicted {count(evicted, 'pod')} of it, and a Job counts those as failures{unless}.", _REMEDY]


def _jobs(connection: Connection, app: App) -> list[Owner]:
    """Those that are still there. A later one is only a namesake."""
    found = owners.by_key(connection, [f"{app.namespace}/{each.id}" for each in app.owners or () if each.kind == JOB])
    return [job for job in found if not app.ended_at or job.created_at <= app.ended_at.timestamp()]
