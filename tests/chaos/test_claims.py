"""The observer's rules for devices object to each kind of fault, and to nothing in a story that is right."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaos import devices
from chaos.claims import FINALIZER
from chaos.controls import Orders
from chaos.ledger import JOB_LABEL, PLAIN, TEMPLATE, Job, Ledger
from chaos.observer import Observer
from pgsched.sandbox import objects as k
from support import eventually


def ledger_of(*names, forgotten=""):
    ledger = Ledger({"a": 4, "b": 4})
    ledger.jobs |= {name: Job(name, PLAIN, claim=TEMPLATE, forgotten=name == forgotten) for name in names}
    return ledger


def status(device, *consumers):
    result = {"request": "gpu", "driver": devices.DRIVER, "pool": "a", "device": device}
    reserved = [{"resource": "pods", "name": "pod", "uid": uid} for uid in consumers]
    return {"allocation": {"devices": {"results": [result]}}, "reservedFor": reserved} if device else {}


def complaints(story):
    """`p@a` is bound and `p.` succeeds. `p=0` gives p's claim a device of node a, `p=0+q` also reserves it for q,
    `p=` leaves it only its finalizer, and `p~` nothing. The database lost commits in the life of `f`."""
    ledger = ledger_of("p", "q", "f", forgotten="f")
    for version, word in enumerate(["p@", "q@", "f@", *story.split()], 1):
        name, verb, (device, *others) = word[0], word[1], word[2:].split("+")
        metadata = {"name": name, "uid": name, "resourceVersion": str(version), "labels": {JOB_LABEL: name}}
        if verb in "@.":
            phase = "Succeeded" if verb == "." else "Running"
            ledger.see("MODIFIED", {"metadata": metadata, "spec": {"nodeName": word[2:]}, "status": {"phase": phase}})
        else:
            metadata["finalizers"] = [FINALIZER] if verb == "=" else []
            ledger.claims.see("MODIFIED", {"metadata": metadata, "status": status(device, name, *others)})
    return [*ledger.violations, *ledger.claims.differences()]


@pytest.mark.parametrize(
    ("story", "complaint"),
    [
        ("p= p=0 p@a p. p~ q=0 q@a", None),
        ("p=0+q p@a q@a", None),
        ("p=0 p~", None),
        ("p=0 p@a f=0 f~", None),
        ("p=0 q=0 q~ p@a", "device a/0 is in two claims: p and q"),
        ("p=0 p@a f=0 f@a f. f~", "in two claims"),
        ("p=0 p@a f=0", "in two claims"),
        ("p@a p=0", "bound before its claim was allocated"),
        ("p=0 p~ p@a p.", "bound before its claim was allocated"),
        ("p=0 p@a p~", "runs, but its claim is not allocated"),
        ("p=0 p@b", "was bound to b"),
        ("p=0", "leaks its allocation"),
        ("p=0 p@a p.", "leaks its allocation"),
        ("p=0+q p@a", "leaks a reservation"),
        ("p=", "leaks its finalizer"),
        ("p~0 p@a", "lacks its finalizer"),
    ],
)
def test_what_is_wrong_with_claims(story, complaint):
    found = complaints(story)
    assert complaint in found[0] if complaint else not found


def test_a_planted_leak_and_double_are_seen_on_a_real_server(cluster, control_plane, tmp_path):
    ledger, stopping = ledger_of("p"), threading.Event()
    observer = Observer(control_plane, ledger, Orders(ledger), tmp_path)

    def found():
        with observer.changed:
            return list(dict.fromkeys([*ledger.violations, *ledger.claims.differences()]))

    pod, *_ = cluster.create(k.pod("p", labels={JOB_LABEL: "p"}), devices.claim("first"), devices.claim("second"))
    allocation = {"status": status("gpu-0", pod["metadata"]["uid"])}
    with ThreadPoolExecutor() as pool:
        try:
            for watch in observer.watches:
                pool.submit(watch.run, stopping)
            cluster.patch("ResourceClaim", "first", allocation, status=True)
            eventually(found, equals=["claim first leaks its allocation"])
            cluster.patch("ResourceClaim", "second", allocation, status=True)
            eventually(lambda: "device a/gpu-0 is in two claims: first and second" in found())
        finally:
            stopping.set()
