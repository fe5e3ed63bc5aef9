"""The questions of docs/audit.md, asked as a member of the read-only role."""

import re
from pathlib import Path

import psycopg
import pytest

PAGE = (Path(__file__).parents[2] / "docs/audit.md").read_text()
QUESTIONS = dict(re.findall(r"^### ([^\n]+)\n.*?^```sql\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))

# For the start of each question: some of its columns, and a row that they must have.
ANSWERS = {
    "Who evicted": {"preemptor_pod": "urgent", "rule": "preempt", "node": "big"},
    "What ran on": {"pod": "urgent"},
    "Why did my pod land": {"node": "big", "feasible_nodes": 1},
    "What is waiting": {"queue": "root.default", "reason": "gang_no_room", "pods": 3},
    "Which resource": {"resource": "nvidia.com/gpu", "pods": 1},
    "Which queue's maximum": {"queue": "root.research", "pods": 2},
    "How long do apps wait": {"queue": "root.default", "apps": 2},
    "How many core-hours": {"user_name": "ann", "gpu_hours": None},
    "How much work": {"queue": "root.default", "pods": 1},
    "Which apps failed": {"app": "pod:doomed", "state": "Killed"},
    "Which states": {"from_state": "Bound", "to_state": "Evicting"},
    "When were nodes": {"node": "cordoned", "cordoned": True},
    "When did the leader": {"epoch": 1, "cause": "first"},
    "Which cycles": {"evicted": 1},
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_documented_question_has_its_answer(recorded, question):
    [expected] = [row for start, row in ANSWERS.items() if question.startswith(start)]
    with psycopg.connect(recorded.database_url, row_factory=psycopg.rows.dict_row) as connection:
        connection.execute("SET ROLE pgsched_audit")
        rows = connection.execute(QUESTIONS[question].replace("LIMIT 10", "")).fetchall()
    assert expected in [{name: row[name] for name in expected} for row in rows]


def test_the_page_names_every_view_and_every_column_has_a_comment(recorded):
    columns = recorded.sql(
        """SELECT relname, attname, col_description(attrelid, attnum)
           FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
           WHERE relnamespace = 'audit'::regnamespace AND attnum > 0"""
    )
    assert len(QUESTIONS) == len(ANSWERS)
    assert {view for view, *_ in columns if f"`{view}`" not in PAGE} == set()
    assert [column for column in columns if not column.col_description] == []
