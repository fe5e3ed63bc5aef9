"""Monthly tables and budgets' first counts, on history written as cycles write it."""

import csv
import json
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial

import pytest
from msgspec.structs import replace

from explain.commands import run_command
from pgsched.explain.chargeback import cost
from pgsched.model.budgets import Spending, period_of
from pgsched.model.config import DEFAULT_CONFIG
from pgsched.model.history import Arrival, Release
from pgsched.model.plan import Plan
from pgsched.model.records import Changes
from pgsched.store import housekeeping
from store.rows import HOUR, allocation, pod

ZONE = "Asia/Kolkata"
FEBRUARY = datetime(2026, 1, 31, 18, 30, tzinfo=UTC).timestamp()
"""It begins in the middle of one of the record's hours."""
TEAM = "label:example.com/Team"


@pytest.mark.parametrize(
    ("seconds", "prices", "due"),
    [
        ({"cpu": 3600}, {"cpu": "1.005"}, "1.01"),
        ({"cpu": 1200, "memory": 2400 * 2**30}, {"cpu": "0.005", "memory": "0.005"}, "0.01"),
        ({"cpu": 3600}, {"nvidia.com/gpu": "2"}, "0.00"),
        ({"cpu": 3600 * 10**15 + 36}, {"cpu": "1"}, "1000000000000000.01"),
    ],
)
def test_a_cost_is_exact_until_it_is_rounded(seconds, prices, due):
    assert str(cost(*({name: Decimal(each) for name, each in its.items()} for its in (seconds, prices)))) == due


def test_months_labels_prices_and_budgets_agree_before_and_after_retention(replica, database_url, tmp_path):
    leader, ask = replica().lead(), partial(run_command, "usage", url=database_url)
    leader.store(Changes([replace(DEFAULT_CONFIG, time_zone=ZONE)]))
    began = FEBRUARY - 2 * HOUR
    leader.lock.execute("UPDATE sched.usage_mark SET summed_until = to_timestamp(%s)", [began - HOUR / 2])
    for name, labels, cpu, user in (("a", {"example.com/Team": "speech"}, 2000, "=ann"), ("b", {}, 500, "bob")):
        leader.save(Plan(began, history=[Arrival(pod(name, labels=labels))]))
        leader.save(Plan(began + 5 * HOUR, history=[Release(allocation(name, began, cpu=cpu, user=user), "succeeded")]))

    def hours(*arguments):
        rows = json.loads(ask("--month", "2026-01..2026-02", *arguments, "-o", "json"))
        return [(*list(row.values())[:-1], row["resource_seconds"]["cpu"] / HOUR) for row in rows]

    def budgeted_hours():
        with leader.writer.transaction() as transaction:
            transaction.count_spending({"root": period_of("month", ZONE, FEBRUARY)})
        return leader.follower.model.all(Spending)["root"].ended["cpu"] / 1000 / HOUR

    assert hours() == [("2026-01", "root.ns", 5), ("2026-02", "root.ns", 7.5)] and budgeted_hours() == 7.5
    housekeeping.keep_house(leader.lock, time.time(), timedelta(days=9999))
    by_team = [("2026-01", "speech", 4), ("2026-01", "", 1), ("2026-02", "speech", 6), ("2026-02", "", 1.5)]
    assert hours("--by", TEAM) == by_team and budgeted_hours() == 7.5

    (prices := tmp_path / "prices.yaml").write_text("cpu: 9\nnvidia.com/gpus: 2.50\n")
    priced = "--month", "2026-02", "--by", f"user,{TEAM}", "--prices", str(prices), "--price", "cpu=0.035"
    note, *lines = ask(*priced, "-o", "csv").splitlines()
    assert note == "nvidia.com/gpus has a price, but nothing used it."
    assert list(csv.reader(lines)) == [
        ["month", "user", TEAM, "resource_seconds.cpu", "cost"],
        ["2026-02", "'=ann", "speech", "21600.0", "0.21"],
        ["2026-02", "bob", "", "5400.0", "0.05"],
    ]
    assert ask(*priced).split()[-3:] == ["TOTAL", "7.50", "0.26"]
    assert "no price for cpu" in ask("--month", "2026-02", "--price", "cpus=1")
    for *arguments, complaint in (
        ("--month", "2026-13", "is not a month"),
        ("--month", "2026-02", "--since", "1d", "neither --since"),
        ("--price", "cpu=NaN", "is not a price"),
        ("--by", "label:it's", "label:KEY"),
        ("--prices", str(tmp_path / "missing"), "No such file"),
    ):
        assert complaint in ask(*arguments, status=1)

    housekeeping.keep_house(leader.lock, time.time(), timedelta(days=1))
    assert hours("--by", TEAM) == [("2026-01", "<expired>", 3.75), ("2026-02", "<expired>", 8.75)]
    assert budgeted_hours() == 8.75
