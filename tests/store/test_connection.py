import os
import shutil
from urllib.parse import urlsplit

import pytest

from pgsched.sandbox.process import Child, free_port
from pgsched.store import Unusable, schema
from pgsched.store.connection import ReadOnly, connect, require_fit_to_lead


def examine(url):
    with connect(url) as connection:
        require_fit_to_lead(connection, url)


def test_a_read_only_database_is_named_as_such(database_url):
    examine(database_url)
    with pytest.raises(ReadOnly, match="give the primary's URL"):
        examine(f"{database_url}?options=-cdefault_transaction_read_only%3Don")


def test_a_file_with_the_url_may_have_been_saved_on_windows(database_url, tmp_path):
    (file := tmp_path / "url").write_text(f"{database_url}\r\n", "utf-8-sig")
    with connect(f"file:{file}") as connection:
        assert f"/{connection.info.dbname}" == urlsplit(database_url).path


def test_a_server_that_is_too_old_is_refused_before_a_migration_can_fail_on_it(database_url, sql, monkeypatch):
    [(major,)] = sql("SELECT current_setting('server_version_num')::int / 10000")
    monkeypatch.setattr("pgsched.store.connection._OLDEST_SERVER", major + 1)
    with pytest.raises(Unusable, match=f"PostgreSQL {major} is too old: pgsched needs version {major + 1} or later"):
        schema.migrate(database_url)


@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="PgBouncer is not installed")
@pytest.mark.parametrize(("mode", "round_robin"), [("session", 0), ("transaction", 0), ("transaction", 1)])
def test_a_pooler_is_accepted_only_in_session_mode(database_url, tmp_path, mode, round_robin):
    server, port = urlsplit(database_url), free_port()
    settings = tmp_path / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port} user={server.username} password={server.password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        f"pool_mode = {mode}\nserver_round_robin = {round_robin}\n{'user = nobody' * (os.geteuid() == 0)}\n"
    )
    pooler, url = (
        Child(["pgbouncer", settings], tmp_path / "log"),
        database_url.replace(f":{server.port}/", f":{port}/"),
    )
    try:
        pooler.wait_until(lambda: "process up" in pooler.log, "it listens")
        with connect(url) as first, connect(url) as second, first.transaction(), second.transaction():
            pass  # Now the pool has two backends.
        if mode == "session":
            examine(url)
        else:
            with pytest.raises(Unusable, match="pooler in transaction mode"):
                examine(url)
    finally:
        pooler.kill()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@x@127.0.0.1:1/db",
        "postgresql://me:hunter2/x@127.0.0.1:1/db",
        "postgresql://me:hunter2%zz@127.0.0.1:1/db",
        "postgresql+psycopg://me:hunter2@127.0.0.1:1/db",
        "hunter2",
    ],
)
def test_a_malformed_url_is_not_echoed(url):
    with pytest.raises(Unusable, match="malformed") as caught:
        connect(url)
    assert "hunter2" not in str(caught.value)
