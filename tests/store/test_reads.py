"""Finding things by name, in rows that the test writes."""

import pytest

from pgsched.explain import lookup, owner
from pgsched.model.owners import Owner, OwnerRef
from pgsched.model.records import Changes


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
