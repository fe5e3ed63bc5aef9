import asyncio

import pytest

from pgsched.service import check
from pgsched.service.link import linked
from pgsched.store import invariants, schema
from pgsched.store.records import to_json
from store.rows import pod, task


@pytest.mark.parametrize(("gets_its_task", "waiting"), [(False, ["ns/first", "ns/second"]), (True, [])])
def test_pods_without_tasks_are_a_fault_only_if_the_backlog_stands_still(
    database_url, sql, monkeypatch, gets_its_task, waiting
):
    def insert(table, row):
        sql(f"INSERT INTO sched.{table} (key, body) VALUES (%s, %s)", [row.key, to_json(row)])

    async def meanwhile(_):
        if gets_its_task:
            insert("tasks", task("first"))

    async def differences():
        async with linked(database_url, "check", 30) as link:
            return await check.differences(None, (), link, 0)

    schema.migrate(database_url)
    insert("pods", pod("first"))
    insert("pods", pod("second"))
    insert("tasks", task("stray"))
    monkeypatch.setattr(asyncio, "sleep", meanwhile)
    assert [(found.name, found.what) for found in asyncio.run(differences())] == [
        *((name, invariants.NO_TASK) for name in waiting),
        ("ns/stray", "it has a task, but the pod is gone"),
    ]
