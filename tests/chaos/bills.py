"""Holds the seconds that each pod is billed for against those for which the observer saw it on its node."""

from collections import defaultdict

from chaos.ledger import SLACK_S


def false_bills(ledger, bills):
    """`bills` has those that the database has lost too, so a pod can have several."""
    by_uid = defaultdict(list)
    for bill in bills:
        by_uid[bill.pod_uid].append(bill)
    for uid, pod in ledger.pods.items():
        if pod.job.is_foreign or not (pod.node and pod.ended):
            continue
        unwatched_since = ledger.fault_began(pod.ended) - SLACK_S
        objections = [_objection(ledger, pod, bill, unwatched_since) for bill in by_uid[uid] if bill.ended_at]
        if not by_uid[uid] and pod.began.latest < unwatched_since:
            objections.append("it is not billed")
        for objection in filter(None, objections):
            yield f"pod {pod.name} ran for {pod.ended.latest - pod.began.latest:.1f} s, but {objection}"


def _objection(ledger, pod, bill, unwatched_since):
    began, ended = bill.started_at.timestamp(), bill.ended_at.timestamp()
    if not pod.began.earliest - SLACK_S <= began <= pod.began.latest + SLACK_S:
        return f"its bill begins {began - pod.began.latest:+.1f} s from its binding"
    earliest = pod.ended.earliest - SLACK_S
    if bill.estimated:
        # A dump may be of any age.
        earliest = began if began < ledger.lost_at else min(earliest, unwatched_since)
    if not earliest <= ended <= pod.ended.latest + SLACK_S:
        return f"its {'estimate' if bill.estimated else 'bill'} ends {ended - pod.ended.latest:+.1f} s from its end"
    if abs(bill.core_seconds - pod.job.cpu * (ended - began)) > 0.001:
        return f"it is billed {bill.core_seconds:.3f} core-seconds for {ended - began:.3f} s of {pod.job.cpu} CPUs"
    return ""
