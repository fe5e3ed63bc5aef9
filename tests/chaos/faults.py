"""The faults. Each begins with a leader and a standby at work, and has put back what it broke when it returns."""

import contextlib
import shutil
import subprocess
import time

import psycopg

from chaos.history import History
from chaos.ledger import Job
from chaos.workload import CLAIMING_GANG, EVICTING_GANG, GANG, PLACEHOLDER_GANG, REFUSED_GANG

FAULTS = {}
"""By name: the fault, and how many times it comes in a round."""

_DROP = "DROP SCHEMA sched, audit CASCADE"
_CLAIM_EFFECTS = ("ReserveClaim", "ReleaseClaim")
_JOB_THAT_LEADS_TO = {
    Job.is_half_bound: GANG,
    Job.is_half_reserved: CLAIMING_GANG,
    Job.is_half_evicted: EVICTING_GANG,
    "Bind": None,
    "Evict": EVICTING_GANG,
    "CreatePlaceholder": PLACEHOLDER_GANG,
    "DeletePod": PLACEHOLDER_GANG,
    "ReserveClaim": CLAIMING_GANG,
    "ReleaseClaim": REFUSED_GANG,
}


def fault(times):
    def register(function):
        FAULTS[function.__name__.replace("_", "-")] = function, times
        return function

    return register


def _moment(rig, longest_s=1.0):
    """How long a fault lasts. No check depends on it."""
    time.sleep(rig.random.uniform(0.1, longest_s))


@contextlib.contextmanager
def _refusing(*relays):
    for relay in relays:
        relay.refusing = True
        relay.cut()
    yield
    for relay in relays:
        relay.refusing = False


@contextlib.contextmanager
def _mid_gang(rig, leader, state=Job.is_half_bound):
    """A slow link spreads a gang's writes out, so that the block runs between two of them."""
    leader.api.jitter_s = 0.15
    with rig.workload.ordering(_JOB_THAT_LEADS_TO[state]):
        gang = rig.wait_for_job(state)
    yield
    leader.api.jitter_s = 0
    _moment(rig, 0.2)
    rig.gangs_cut_off[state] += state(gang)


def _drop_at_commit(rig, effect, *, lands):
    """Of the next cycle that decides such an effect. Returns its replica, whose link is left refusing."""
    # On a slow machine the lead may change hands meanwhile.
    links = [member.database for member in rig.members if not member.database.refusing]
    for link in links:
        link.cut_at_commit(f'"{effect}"'.encode(), lands=lands)
    with rig.workload.ordering(_JOB_THAT_LEADS_TO[effect]):
        hit = rig.wait(lambda: next((link for link in links if link.has_cut.is_set()), None), f"no {effect} is decided")
    for link in links:
        link.disarm()
        link.refusing = link is hit
    return next(member for member in rig.members if member.database is hit)


@fault(2)
def kill_leader(rig, leader, standby):
    leader.process.kill()
    leader.start()


@fault(3)
def kill_mid_gang(rig, leader, standby):
    with _mid_gang(rig, leader):
        leader.process.kill()
        leader.api.cut()
    leader.start()


@fault(2)
def kill_mid_claims(rig, leader, standby):
    with _mid_gang(rig, leader, Job.is_half_reserved):
        leader.process.kill()
        leader.api.cut()
    leader.start()


@fault(3)
def kill_after_commit(rig, leader, standby):
    doomed = _drop_at_commit(
        rig, rig.random.choice(["Bind", "Evict", "CreatePlaceholder", *_CLAIM_EFFECTS]), lands=True
    )
    doomed.process.kill()
    doomed.database.refusing = False
    doomed.start()


@fault(2)
def stop_leader(rig, leader, standby):
    leader.process.stop()
    leader.start()


@fault(1)
def end_standby(rig, leader, standby):
    rig.random.choice([standby.process.kill, standby.process.stop])()
    standby.start()


@fault(1)
def kill_both(rig, leader, standby):
    for member in (standby, leader):
        member.process.kill()
        member.start()


@fault(2)
def freeze_leader(rig, leader, standby):
    """It wakes with bindings or allocations in hand, after its successor has placed other pods."""
    with _mid_gang(rig, leader, rig.random.choice([Job.is_half_bound, Job.is_half_reserved])):
        leader.process.freeze()
    rig.wait_for_takeover(standby)
    leader.process.thaw()


@fault(3)
def freeze_briefly(rig, leader, standby):
    process = rig.random.choice([leader, leader, standby]).process
    process.freeze()
    _moment(rig, 2)
    process.thaw()


@fault(4)
def cut_database_link(rig, leader, standby):
    with _refusing(*rig.random.choice([[leader.database], [standby.database], [leader.database, standby.database]])):
        _moment(rig)


@fault(3)
def cut_links_mid_gang(rig, leader, standby):
    with contextlib.ExitStack() as outage, _mid_gang(rig, leader):
        outage.enter_context(_refusing(leader.api, leader.database))


@fault(1)
def cut_links_mid_eviction(rig, leader, standby):
    with contextlib.ExitStack() as outage, _mid_gang(rig, leader, Job.is_half_evicted):
        outage.enter_context(_refusing(leader.api, leader.database))


@fault(1)
def silence_database_link(rig, leader, standby):
    leader.database.silence()
    leader.database.refusing = True
    rig.wait_for_takeover(standby)
    leader.database.cut()
    leader.database.refusing = False


@fault(6)
def drop_commit(rig, leader, standby):
    effect = rig.random.choice(["Bind", "Bind", "Evict", "DeletePod", *_CLAIM_EFFECTS])
    _drop_at_commit(rig, effect, lands=rig.random.random() < 0.5).database.refusing = False


@fault(4)
def cut_api_link(rig, leader, standby):
    with _refusing(leader.api):
        _moment(rig)


@fault(1)
def silence_api_link(rig, leader, standby):
    """What the leader sent meanwhile arrives after its successor has placed other pods."""
    with leader.api.stalled():
        rig.wait_for_takeover(standby)


@fault(3)
def delay_requests(rig, leader, standby):
    """The same, but the leader loses the database too, and so the lead at once."""
    with leader.api.stalled():
        _moment(rig)
        with _refusing(leader.database):
            rig.wait_for_takeover(standby)


@fault(2)
def crash_postgres(rig, leader, standby):
    rig.postgres.crash()
    rig.postgres.start()


@fault(1)
def restart_postgres(rig, leader, standby):
    rig.postgres.start()


@fault(1)
def fill_disk(rig, leader, standby):
    """A trigger gives the server's error for a full disk to every cycle that has an effect."""
    _despite_deadlocks(
        rig,
        """CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
           CREATE TRIGGER no_space AFTER INSERT ON sched.outbox EXECUTE FUNCTION no_space()""",
    )
    _moment(rig, 2)
    _despite_deadlocks(rig, "DROP FUNCTION no_space CASCADE")


@fault(2)
def empty_database(rig, leader, standby):
    def emptied():
        with contextlib.suppress(psycopg.errors.DeadlockDetected), rig.connect() as admin, admin.transaction():
            admin.execute("LOCK sched.leader")
            rig.note_loss(History.read(admin))
            return admin.execute(_DROP)
        return None

    rig.wait(emptied, "the schemas cannot be dropped")


@fault(2)
def restore_dump(rig, leader, standby):
    """Each dump is taken with unsent effects in it. This one is restored, or one of the last few."""
    url, programs = rig.postgres.url(), rig.postgres.bin
    with _refusing(standby.database):
        _drop_at_commit(rig, rig.random.choice(["Bind", "Evict", "ReserveClaim"]), lands=True)
        dump = subprocess.run([programs / "pg_dump", url], capture_output=True, check=True).stdout
        rig.dumps = [*rig.dumps[-2:], dump]
    leader.database.refusing = False
    rig.wait_for_bindings(rig.random.randint(1, 6))
    with _losing_commits(rig):
        _despite_deadlocks(rig, _DROP)
        restore = [programs / "psql", "--single-transaction", "--set=ON_ERROR_STOP=1", url]
        subprocess.run(restore, input=rig.random.choice([dump, *rig.dumps]), capture_output=True, check=True)


@fault(1)
def fail_over_to_lagging_copy(rig, leader, standby):
    postgres = rig.postgres
    data, copy = postgres.folder / "data", postgres.folder / "lagging"
    postgres.stop()
    subprocess.run(["cp", "-a", data, copy], check=True)
    postgres.start()
    rig.pair()
    rig.wait_for_bindings(rig.random.randint(1, 6))
    with _losing_commits(rig):
        postgres.crash()
        shutil.rmtree(data)
        copy.rename(data)
        postgres.start()


@fault(1)
def restart_api_server(rig, leader, standby):
    plane = rig.sandbox.control_plane
    rig.random.choice([plane.crash_apiserver, plane.stop_apiserver])()
    plane.start_apiserver()


@contextlib.contextmanager
def _losing_commits(rig):
    with _refusing(*(member.database for member in rig.members)):
        with rig.connect() as admin, admin.transaction():
            admin.execute("LOCK sched.leader")  # A last commit may still be on its way.
            history = History.read(admin)
        rig.note_loss(history)
        yield
        rig.note_loss(history)


def _despite_deadlocks(rig, statements):
    def done():
        with contextlib.suppress(psycopg.errors.DeadlockDetected), rig.connect() as admin:
            return admin.execute(statements)
        return None

    rig.wait(done, "the database stays locked")
