"""Follows docs/tutorial.md: each command as it is written there must print what the page shows."""

import os
import re
import signal
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psycopg
import pytest

from pgsched.sandbox import programs
from pgsched.sandbox.process import Child, free_port
from support import eventually
from support.terminal import Terminal

ROOT = Path(__file__).parents[2]
MOMENT = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
MAY_DIFFER = {
    MOMENT: "TIME",
    r"\b(\d+(\.\d+)?(ms|s|m))+\b": "DURATION",
    r"\b(train|tune|sweep|forecast)-[a-z0-9]{5}\b": r"\1-ID",
    r"\S*/pgsched-sandbox-\w+": "FOLDER",
    r":\w+@127\.0\.0\.1:\d+": ":PASSWORD@ADDRESS",
    r"evicted from node node-[12]": "evicted from either node",  # Two pods go in the same instant.
    r"\b\d+\.\d+\b": "AMOUNT",  # The bill is checked apart.
}
CHANGES_SOMETHING = re.compile(r"\b(create|apply|delete|run|kill)\b")
CORE_HOURS = """
    SELECT namespace, sum((requests ->> 'cpu')::float / 1000 * extract(epoch FROM released_at - bound_at) / 3600)
    FROM audit.placements GROUP BY 1 HAVING every(released_at IS NOT NULL)"""


def steps():
    """Each command, with the output that is shown below it."""
    blocks = re.findall(r"^```console\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S)
    return [step.split("\n", 1) for block in blocks for step in re.split(r"^\$ ", block, flags=re.M)[1:]]


def masked(text):
    text = " ".join(text.split())
    for pattern, mask in MAY_DIFFER.items():
        text = re.sub(pattern, mask, text)
    return text


def check(printed, shown):
    parts = (re.escape(masked(part)) for part in re.split(r"^ *\.\.\.$", shown, flags=re.M))
    assert re.fullmatch(".*".join(parts), masked(printed)), f"the page shows\n{shown}\nbut it printed\n{printed}"
    return True


def prints(terminal, command, shown):
    return check(terminal.run(command), shown)


def check_bill(terminal, command, database_url):
    with psycopg.connect(database_url) as connection:
        held = dict(connection.execute(CORE_HOURS).fetchall())
    rows = map(str.split, terminal.run(command).splitlines()[1:-1])
    billed = {namespace: (float(hours), float(cost)) for namespace, hours, _, cost in rows}
    assert billed == {name: pytest.approx((hours, hours * 4), abs=0.006) for name, hours in held.items()}
    return True


@pytest.fixture
def checkout(tmp_path):
    """As `make install` leaves it. Downloads happen here, outside the test's time limit."""
    for packages in (programs.POSTGRESQL, programs.KUBERNETES, programs.KUBECTL):
        programs.fetch(*packages)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


@pytest.fixture
def env(checkout):
    """Nothing of this machine's but the system's programs and the cache."""
    places = {"HOME": checkout, "TMPDIR": checkout, "PGSCHED_CACHE_DIR": programs.cache_folder()}
    return {"PATH": os.defpath, "LANG": "C.UTF-8", "TZ": "UTC", "PGSCHED_LISTEN": f"127.0.0.1:{free_port()}"} | places


@pytest.mark.timeout(400)
def test_the_tutorial_does_what_it_shows(checkout, env):
    (start, greeting), *rest = steps()
    sandbox = Child(["bash", "-c", f"exec {start}"], checkout / "sandbox.log", cwd=checkout, env=env)
    try:
        sandbox.wait_until(lambda: "Ctrl-C" in sandbox.log, "the sandbox is up")
        check(sandbox.log, greeting)
        with Terminal(checkout, env) as terminal:
            for line in re.findall(r"export .*", sandbox.log):
                terminal.run(line)
            assert terminal.run("command -v kubectl").startswith(str(checkout))
            terminal.run("pgsched nodes")  # No error for a reader who is quicker than the scheduler.

            began = {}
            for command, shown in rest:
                began[command] = datetime.now(UTC).replace(microsecond=0, tzinfo=None)
                if CHANGES_SOMETHING.search(command):
                    prints(terminal, command, shown)
                else:
                    eventually(partial(prints, terminal, command, shown), command, timeout_s=45)
                if command.startswith("pgsched usage"):
                    url = terminal.run("printenv PGSCHED_DATABASE_URL").strip()
                    eventually(partial(check_bill, terminal, command, url), "the bill adds up")

            cancelled_at = re.search(f"was cancelled at ({MOMENT})", terminal.run("pgsched why research/sweep"))[1]
            assert datetime.fromisoformat(cancelled_at) >= began["kubectl -n research delete job sweep"]
    finally:
        status = sandbox.stop(signal.SIGINT)
    assert status == 0
    assert not list(checkout.glob("pgsched-sandbox-*"))
