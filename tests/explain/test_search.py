"""What the search box finds, once the scheduler has gone."""

import pytest

from pgsched.store.connection import connect
from pgsched.store.reads import search as reads
from pgsched.web import search


@pytest.fixture
def found(recorded):
    with connect(recorded.database_url) as connection:
        yield lambda text: {
            group.title: [(address, match.live) for match, address in group.links]
            for group in search.groups(connection, text)
        }


def test_a_whole_name_goes_first_and_what_has_ended_is_marked(found):
    assert found("ops/twice")["Pods"] == [("/pods/ops/twice", True)]
    assert found("withdrawn")["Pods"] == [("/pods/ops/withdrawn", False)]
    assert found("stray-")["Apps"] == [("/apps/lost/stray-app", False)]
    assert found("root")["Queues"][0] == ("/queues?q=root", True)
    assert found("_") == {}


def test_a_whole_name_is_found_beyond_the_rows_that_are_searched(found, monkeypatch):
    monkeypatch.setattr(reads, "DEPTH", 0)
    assert found("withdrawn") == found("ops/withdrawn") == {"Earlier in history": [("/why/ops/withdrawn", False)]}
    assert found("withdr") == found("lost/withdrawn") == {}
