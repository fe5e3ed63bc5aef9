"""Finding things by name, in rows that the test writes."""

import pytest
from sqlalchemy import Text, cast, select

from pgsched.explain import lookup, owner
from pgsched.model.owners import Owner, OwnerRef
from pgsched.model.records import Changes
from pgsched.store.connection import connect
from pgsched.store.reads import apps, rows


def owner_of(namespace, kind, name, **fields):
    return Owner(f"{namespace}/{OwnerRef(kind, name).id}", f"{namespace}-{name}", namespace, kind, name, 1, **fields)


def test_a_suspended_owner_of_an_operators_kind_is_found_by_its_name(replica):
    leader = replica().lead()
    suspended = owner_of("lab", "PyTorchJob", "bert", suspended=True, completes=True)
    elsewhere = [owner_of(namespace, "JobSet", "bert", suspended=True) for namespace in ("lab-2", "lab2")]
    leader.store(Changes([suspended, *elsewhere, owner_of("lab", "RayJob", "tune")]))
    assert lookup.find(leader.connection, "lab", "bert").run == suspended
    assert owner.tell(suspended).sections[0].lines == ["PyTorchJob bert is suspended."]
    for namespace, name in (("la", "bert"), ("lab", "tune")):
        with pytest.raises(lookup.Unknown):
            lookup.find(leader.connection, namespace, name)


def test_apps_are_searched_in_any_letter_case_beyond_ascii(new_database):
    names = {"namespace": "lab", "app": "train", "queue": "root.lab", "user_name": "Émile", "status": "Running"}
    app = select(*(cast(value, Text).collate("C").label(name) for name, value in names.items()))
    with connect(new_database("template0 LC_CTYPE 'C.UTF-8'")) as connection:
        found = [len(rows(connection, apps.Filter(text=text).apply(app))) for text in ("Émile", "émile", "emile")]
    assert found == [1, 1, 0]
