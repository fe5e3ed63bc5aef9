"""Two replicas, each with its own links to the database and the API server, under a workload and an observer."""

import contextlib
import itertools
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import psycopg
import urllib3

from chaos import Violation, budget, neighbours
from chaos.bills import false_bills
from chaos.controls import Administrator, Orders
from chaos.history import History, differences, misdeeds
from chaos.ledger import Ledger
from chaos.observer import Observer
from chaos.owners import Owners
from chaos.workload import CPUS_BY_NODE, Workload
from pgsched.sandbox.kubelet import Kubelet
from pgsched.sandbox.process import write_private
from pgsched.sandbox.replica import PGSCHED, Replica, environment
from service.database_proxy import DatabaseProxy
from support.relay import Relay

LEADING, STANDING_BY = "ok: leading", "ok: standing by"
_PLANTED = Path(__file__).with_name("planted")


class Member:
    """A replica, through all its restarts."""

    def __init__(self, name, sandbox, logs, bug):
        plane = sandbox.control_plane
        self.name, self._log_path = name, logs / f"{name}.log"
        self.database, self.api = DatabaseProxy(sandbox.postgres.url()), Relay(plane.port)
        relayed = plane.kubeconfig.read_text().replace(plane.url, f"https://127.0.0.1:{self.api.port}")
        self._kubeconfig = write_private(sandbox.folder / f"{name}.kubeconfig", relayed)
        self._environment = {"PYTHONPATH": str(_PLANTED), "PLANTED_BUG": bug} if bug else {}
        self.start()

    def start(self):
        self.process = Replica(self._kubeconfig, self.database.url, self._log_path, env=self._environment)

    def role(self):
        if not self.process.running:
            raise Violation(str(self.process.failure(f"{self.name} exited with status {self.process.wait()}")))
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return self.process.http_get("/readyz").data.decode().strip()
        return "silent"

    def close(self):
        self.process.kill()
        self.database.close()
        self.api.close()


class Rig:
    def __init__(self, sandbox, logs, seed, bug, patience_s, keep_going):
        self.sandbox, self.postgres = sandbox, sandbox.postgres
        self._logs, self._bug, self._patience_s = logs, bug, patience_s
        self._keep_going = keep_going
        self.violations = []
        """Those that the campaign has gone on after."""
        self.random = Random(f"{seed} choices")
        self.ledger = Ledger(CPUS_BY_NODE)
        orders = Orders(self.ledger)
        self._observer = Observer(sandbox.control_plane, self.ledger, orders, logs)
        self.administrator = Administrator(sandbox.client, self.connect, orders, self._observer.changed)
        self.workload = Workload(sandbox.client, self.ledger, self._observer.changed, seed)
        self.owners = Owners(sandbox.client, self.ledger, self._observer.changed, seed)
        sandbox.client.create(budget.configuration())
        self._lost = History()
        self.dumps = []
        self.gangs_cut_off = Counter()
        self.bills = {}
        """By UID: those of ended pods that an audit has checked."""

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self.members = [
                cleanup.enter_context(contextlib.closing(Member(name, self.sandbox, self._logs, self._bug)))
                for name in ("replica-1", "replica-2")
            ]
            self._neighbours = cleanup.enter_context(neighbours.running(self.sandbox.control_plane))
            self._stopping = threading.Event()
            cleanup.enter_context(Kubelet(self.sandbox.client, self._fits))
            pool = cleanup.enter_context(ThreadPoolExecutor(8))
            cleanup.callback(self._stop)
            actors = *self._observer.watches, self.workload, self.owners, self.administrator
            self._threads = [pool.submit(each.run, self._stopping) for each in actors]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _stop(self):
        with self._observer.changed:
            self._stopping.set()
            self._observer.changed.notify_all()

    def _fits(self, found):
        """The kubelet rejects the later pod of a race, and only the observer has the order of the bindings."""
        uid, pods = found["metadata"]["uid"], self.ledger.pods
        if found["metadata"]["namespace"] != "default":
            return True
        with self._observer.changed:
            # The observer never sees a pod that came and went while its watch was broken.
            self._observer.changed.wait_for(lambda: self._stopping.is_set() or (uid in pods and pods[uid].node), 10)
            return not (uid in pods and pods[uid].is_rejected)

    def wait(self, check, failure):
        """Until `check` returns a true value. Only a wait far longer than any recovery is a violation."""
        deadline = time.monotonic() + self._patience_s
        while True:
            for thread in self._threads:
                if thread.done():
                    thread.result()
            for child in self._neighbours:
                if not child.running:
                    raise child.failure(f"exit status {child.wait()}")
            while self.ledger.violations:
                self._report(self.ledger.violations.pop(0))
            if found := check():
                return found
            if time.monotonic() > deadline:
                raise Violation(f"after {self._patience_s:g} s, {failure() if callable(failure) else failure}")
            time.sleep(0.05)

    def _report(self, *violations):
        if not self._keep_going:
            raise Violation("\n".join(violations))
        if new := [each for each in violations if each not in self.violations]:
            print(*(f"\nVIOLATION at {time.time():.3f}: {each}" for each in new), flush=True)
            self.violations += new
            self.dump_database(f"database-{len(self.violations)}.sql")

    def dump_database(self, name):
        subprocess.run([self.postgres.bin / "pg_dump", f"--file={self._logs / name}", self.postgres.url()], check=False)

    def pair(self):
        """The leader and the standby, once there is one of each."""
        roles = {}

        def settled():
            roles.update((member, member.role()) for member in self.members)
            if list(roles.values()).count(LEADING) > 1:
                self._history()
            return set(roles.values()) == {LEADING, STANDING_BY}

        self.wait(settled, lambda: f"the replicas say {list(roles.values())}")
        return sorted(roles, key=lambda member: roles[member] != LEADING)

    def wait_for_bindings(self, count=1):
        goal = self.ledger.bindings + count
        self.wait(lambda: self.ledger.bindings >= goal, "pods are no longer being bound")

    def wait_for_takeover(self, standby):
        self.wait(lambda: standby.role() == LEADING, "the standby has not taken over")
        self.wait_for_bindings()

    def wait_for_job(self, condition):
        """Returns at the very event that makes it true of some job."""

        def caught():
            with self._observer.changed:
                return self._observer.changed.wait_for(lambda: self.ledger.jobs_where(condition), 1)

        return self.wait(caught, f"no job {condition.__name__.replace('_', ' ')}")[0]

    def connect(self):
        return psycopg.connect(self.postgres.url(), autocommit=True)

    def note_loss(self, history):
        """The database is about to lose `history`, or the end of it."""
        self._lost |= history
        with self._observer.changed:
            self.ledger.lost_at = time.time()
            for pod in self.ledger.present():
                pod.job.forgotten = True

    def audit(self):
        """Let every waiting pod be placed, then compare the ledger, the history and the cluster."""
        found, administrator, deadline = [], self.administrator, time.monotonic() + self._patience_s - 1

        def agrees():
            is_calm = self.workload.is_at_rest and administrator.is_at_rest and not self.owners.unfinished
            if not is_calm and time.monotonic() < deadline:
                return False  # Reading all of history would only slow the others down.
            history = self._history()
            bills = history.bills | self._lost.bills
            with self._observer.changed:
                wrong = [*differences(self.ledger, history, self._lost), *false_bills(self.ledger, bills)]
            wrong += [f"{name} does not finish" for name in self.owners.unfinished]
            wrong += [f"the controls still wait for {administrator.awaited}"] * (not administrator.is_at_rest)
            found[:] = itertools.islice((each for each in dict.fromkeys(wrong) if each not in self.violations), 10)
            if is_calm and found and time.monotonic() >= deadline:
                self._report(*found)
                found.clear()
            self.bills |= {bill.pod_uid: bill for bill in bills if bill.ended_at}
            return is_calm and not found

        self.workload.draining = self.owners.draining = administrator.resting = True
        self.wait(agrees, lambda: "\n".join(found) or "the workload has not come to rest")
        self.check_commands_and_budget()
        self._run_check()
        for member in self.members:
            if any(sign in member.process.log for sign in ("Traceback", "a row that cannot be read")):
                raise Violation(f"{member.name} has logged an internal error")
        self.workload.draining = self.owners.draining = administrator.resting = False
        self.wait(lambda: not self.workload.is_at_rest, "the workload has not resumed")

    def check_commands_and_budget(self):
        with self.connect() as connection:
            if wrong := [*self.administrator.differences(connection), *budget.differences(connection)]:
                self._history()  # A deposed leader's commit would be the cause, so it is reported first.
                raise Violation(wrong[0])

    def _history(self):
        with self.connect() as connection:
            history = History.read(connection)
        if misdeed := next(misdeeds(history | self._lost), None):
            raise Violation(misdeed)
        return history

    def _run_check(self):
        command = [*PGSCHED, "check", f"--kubeconfig={self.sandbox.control_plane.kubeconfig}"]
        done = subprocess.run(command, env=environment(self.postgres.url()), capture_output=True, text=True)
        if done.returncode:
            raise Violation(f"`pgsched check` fails:\n{done.stdout}{done.stderr}")
