"""The private PostgreSQL server."""

import subprocess
import sys

import psycopg
import pytest

from pgsched.sandbox import SandboxError
from pgsched.sandbox import postgres as postgres_module
from pgsched.sandbox.postgres import embedded, running_url
from support import eventually

WRITE_AND_HANG = """
import pathlib, sys, psycopg
from pgsched.sandbox.postgres import embedded
with embedded(pathlib.Path(sys.argv[1])) as url:
    psycopg.connect(url, autocommit=True).execute("CREATE TABLE kept AS SELECT 7 AS n")
    print("written", flush=True)
    sys.stdin.read()
"""


def test_it_is_durable_on_loopback_and_behind_a_password(database_url, sql):
    names = ["fsync", "synchronous_commit", "listen_addresses", "unix_socket_directories"]
    assert [sql(f"SHOW {name}")[0][0] for name in names] == ["on", "on", "127.0.0.1", ""]
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(database_url, password="wrong")


def test_it_comes_back_at_the_same_url_after_a_crash(postgres, database_url, sql):
    sql("CREATE TABLE kept AS SELECT 7 AS n")
    postgres.crash()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(database_url)
    postgres.start()
    assert sql("SELECT n FROM kept") == [(7,)]


def test_an_embedded_server_dies_with_its_killed_owner_and_keeps_its_data(tmp_path, monkeypatch):
    folder = tmp_path / "a folder" / "database"
    command = [sys.executable, "-c", WRITE_AND_HANG, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        assert owner.stdout.readline() == "written\n"
        psycopg.connect(running_url(folder)).close()
        with monkeypatch.context() as patch:
            patch.setattr(postgres_module, "_ORPHAN_EXIT_S", 0)
            with pytest.raises(SandboxError, match="another pgsched is using"), embedded(folder):
                pass
        owner.kill()
    eventually(lambda: running_url(folder), equals=None)

    for _ in range(2):
        with embedded(folder) as url, psycopg.connect(url) as connection:
            assert connection.execute("SELECT n FROM kept").fetchall() == [(7,)]
    assert folder.stat().st_mode & 0o077 == 0
