"""The database's password changes under a running replica."""

import asyncio
import time
from urllib.parse import urlsplit

import pytest

from pgsched.kube.errors import KubeError, Unauthorized
from pgsched.service import liveness
from pgsched.service.liveness import Liveness
from support import eventually


class Role:
    def __init__(self, sql, database_url):
        self._sql, self._parts = sql, urlsplit(database_url)

    def rotate(self, password):
        """Returns the URL that works now."""
        self._sql(f"ALTER ROLE rotated PASSWORD '{password}'")
        return self._parts._replace(netloc=f"rotated:{password}@127.0.0.1:{self._parts.port}").geturl()

    def disconnect(self):
        self._sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'rotated'")


@pytest.fixture
def role(sql, database_url):
    sql(f"CREATE ROLE rotated LOGIN; GRANT CREATE ON DATABASE {urlsplit(database_url).path[1:]} TO rotated")
    yield (made := Role(sql, database_url))
    sql("ALTER ROLE rotated NOLOGIN")
    made.disconnect()
    sql("DROP OWNED BY rotated CASCADE; DROP ROLE rotated")


def says(replica, text):
    eventually(lambda: text in replica.http_get("/readyz").data.decode(), f"/readyz says {text!r}")


@pytest.mark.unmigrated
def test_a_url_in_a_file_is_read_again_by_the_scheduler_and_the_dashboard(scheduler, workload, role, pgsched, tmp_path):
    file = tmp_path / "url"
    assert "cannot read the database URL" in pgsched("status", "--database-url", f"file:{file}", check=False).stderr
    file.write_text(role.rotate("first-s3cret") + "\n")
    replica = scheduler(database_url=f"file:{file}").wait_ready()
    assert replica.http_get("/nodes").status == 200
    url = role.rotate("second-s3cret")
    role.disconnect()
    says(replica, "password authentication failed")
    assert replica.http_get("/healthz").status == 200
    for text, problem in (("", "it is empty"), ("second-s3cret", "malformed")):
        file.write_text(text)
        says(replica, problem)
    file.write_text(url)
    workload.add()
    workload.settles()
    assert replica.http_get("/nodes").status == 200
    pgsched("status", "--database-url", f"file://{file}")
    assert "s3cret" not in replica.log and "Traceback" not in replica.log


@pytest.mark.unmigrated
def test_a_replica_that_cannot_learn_the_new_password_asks_for_a_restart(scheduler, role):
    replica = scheduler(database_url=role.rotate("first")).wait_ready()
    role.rotate("second")
    role.disconnect()
    eventually(lambda: replica.http_get("/healthz").status, equals=503)
    role.rotate("first")
    replica.wait_ready()
    assert replica.http_get("/healthz").status == 200


def test_with_its_connections_still_open_a_standby_asks_before_the_leader(role, monkeypatch):
    monkeypatch.setattr(liveness, "_PROBE_S", 0.01)
    watch = Liveness(role.rotate("first"))
    role.rotate("second")

    async def until_refused():
        probing = asyncio.create_task(watch.probe_database())
        while not (watch.reason_to_restart(is_leading=False) or probing.done()):
            await asyncio.sleep(0.01)

    asyncio.run(until_refused())
    assert watch.reason_to_restart(is_leading=False) and not watch.reason_to_restart(is_leading=True)
    monkeypatch.setattr(liveness, "_LEADERS_GRACE_S", 0)
    assert watch.reason_to_restart(is_leading=True)


@pytest.mark.parametrize(("error", "restarts"), [(Unauthorized("401"), True), (KubeError("no answer"), False)])
def test_only_a_lasting_refusal_by_the_api_server_asks_for_a_restart(error, restarts, monkeypatch):
    watch = Liveness("")
    watch.note_api_server(error)
    assert not watch.reason_to_restart(is_leading=False)
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    watch.note_api_server(error)
    assert bool(watch.reason_to_restart(is_leading=False)) == restarts
    watch.note_api_server(None)
    assert not watch.reason_to_restart(is_leading=False)
