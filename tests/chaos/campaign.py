"""Deals the faults, and reports."""

import itertools
import shutil
import time
from collections import Counter
from math import inf
from random import Random

from chaos import Violation
from chaos.faults import FAULTS
from chaos.ledger import Job
from chaos.rig import Rig
from pgsched.sandbox.stack import temporary_sandbox

_FAULTS_PER_AUDIT = 20


def deal(seed, count, only=()):
    """Shuffled rounds, so that every kind of fault has come by the end of the first."""
    random = Random(f"{seed} faults")
    one_round = list(only) or [name for name, (_, times) in FAULTS.items() for _ in range(times)]
    rounds = (random.sample(one_round, len(one_round)) for _ in itertools.count())
    return list(itertools.islice(itertools.chain.from_iterable(rounds), count))


def run(names, seed, logs, *, bug=None, patience_s=120, keep_going=False):
    """Returns what was exercised. Raises Violation if there was any, and leaves a dump of the database in `logs`."""
    with temporary_sandbox() as sandbox, Rig(sandbox, logs, seed, bug, patience_s, keep_going) as rig:
        try:
            _inflict(rig, names)
            if rig.violations:
                raise Violation("\n".join(rig.violations))
        except Violation:
            rig.dump_database("database.sql")
            for log in sandbox.control_plane.folder.glob("kube-*.log"):
                shutil.copy(log, logs)
            raise
    pods, jobs = rig.ledger.pods.values(), rig.ledger.jobs.values()
    own, foreign = ([pod for pod in pods if pod.job.is_foreign == side] for side in (False, True))
    return {
        "faults": len(names),
        "kinds of fault": len(set(names)),
        "jobs": dict(Counter(job.kind for job in jobs)),
        "jobs with claims": dict(Counter(job.claim for job in jobs if job.claim)),
        "bindings": rig.ledger.bindings,
        "bindings by kube-scheduler": sum(bool(pod.node) for pod in foreign),
        "races in which the kubelet rejected pgsched's pod": sum(pod.is_rejected for pod in own),
        "races in which it rejected kube-scheduler's": sum(pod.is_rejected for pod in foreign),
        **dict(sorted(rig.owners.done.items())),
        "placeholders": sum(pod.is_placeholder for pod in pods),
        "evictions": sum(pod.evicted_at is not None for pod in pods),
        "evictions of pods that a controller made": sum(pod.evicted_at is not None for pod in own if pod.job.is_owned),
        "allocations of claims": rig.ledger.claims.allocations,
        "evictions of pods with claims": sum(pod.evicted_at is not None for pod in pods if pod.job.claim),
        "jobs whose claims were rolled back": sum(job.rolled_back for job in jobs),
        "pairs of claims with one device, after lost commits": len(rig.ledger.claims.tolerated),
        "bills checked": len(rig.bills),
        "bills with an estimated end": sum(bill.estimated for bill in rig.bills.values()),
        "gangs cut off while binding": rig.gangs_cut_off[Job.is_half_bound],
        "gangs cut off while claims were written": rig.gangs_cut_off[Job.is_half_reserved],
        "gangs cut off while being evicted": rig.gangs_cut_off[Job.is_half_evicted],
        "commands carried out": rig.administrator.carried_out.total(),
        "whole rounds of commands": rig.administrator.rounds,
        "gaps in the observer's watch": rig.ledger.gaps,
    }


def _inflict(rig, names):
    rig.pair()
    rig.wait_for_bindings()
    for number, name in enumerate(names, 1):
        leader, standby = rig.pair()
        began = time.time()
        print(f"{began:.3f} {number:4} {name:26} {leader.name} leads", end="", flush=True)
        rig.ledger.faults.append((began, inf))
        try:
            FAULTS[name][0](rig, leader, standby)
            rig.wait_for_bindings()
            rig.pair()
            rig.ledger.faults[-1] = began, time.time()
            rig.wait_for_bindings(rig.random.randint(1, 4))
            rig.check_commands_and_budget()
        finally:
            print(f" {time.time() - began:5.1f} s", flush=True)
        if number % _FAULTS_PER_AUDIT == 0 or number == len(names):
            began = time.time()
            rig.audit()
            print(f"{began:.3f} {'':4} {'audit':42} {time.time() - began:5.1f} s", flush=True)
