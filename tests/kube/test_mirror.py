"""Informers, against a real API server."""

import asyncio
import dataclasses
import json

import pytest

from pgsched.integrations.installation import Installation
from pgsched.integrations.registry import watched
from pgsched.kube import buffer, informer, listing
from pgsched.kube.client import KubeError
from pgsched.kube.discovery import Discovery
from pgsched.kube.mirror import Mirror
from pgsched.model.api import Request
from pgsched.sandbox import objects as k
from pgsched.sandbox import volcano
from support import consistently, eventually
from support.accounts import account

WATCHED = {each.name: each for each in watched(Installation())}
PODS = WATCHED["pods"]


class Copy:
    """Applies one collection's batches as the database does."""

    def __init__(self, loop, client, collection=PODS, version="", rows=(), taking=True):
        self.rows, self.version, self.caught_up, self.lists, self.batches = dict(rows), version, False, 0, []
        self.mirror = Mirror(client, [collection], {collection.name: version})
        self.running = loop.start(self.mirror.run())
        if taking:
            loop.start(self.follow())

    async def follow(self):
        while True:
            for batch in await self.mirror.take():
                rows = self.rows | {record.key: record for record in batch.changes.puts}
                gone = {key for _, key in batch.changes.drops}
                if batch.listed is not None:
                    gone |= rows.keys() - batch.listed
                    self.lists += 1
                self.rows = {key: record for key, record in rows.items() if key not in gone}
                self.version = batch.version
                self.batches.append(batch)
                self.caught_up |= batch.caught_up

    def names(self):
        return sorted(record.name for record in self.rows.values())

    def ready(self):
        eventually(lambda: self.caught_up and self.mirror.live(), "the mirror has caught up")
        return self


def uids(cluster):
    return {pod["metadata"]["uid"] for pod in cluster.list("Pod")}


def test_a_paged_list_is_followed_by_the_changes_that_matter(loop, client, cluster, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    cluster.create(*k.pods("p", 5), k.pod("theirs", schedulerName="other"))
    copy = Copy(loop, client).ready()
    assert copy.names() == [f"p-{i}" for i in range(5)]
    assert all(not batch.version and batch.listed is None for batch in copy.batches[:-1])
    assert loop.wait(listing.list_records(client, PODS)) == copy.rows

    cluster.create(k.pod("bound", nodeName="n"))
    eventually(lambda: any(pod.ready for pod in copy.rows.values()))
    seen = len(copy.batches)
    cluster.patch("Pod", "bound", {"metadata": {"annotations": {"of-no-interest": "yes"}}})
    cluster.delete("Pod", "theirs")
    cluster.delete("Pod", "p-0")
    cluster.create(k.pod("p-0", 2))
    eventually(lambda: set(copy.rows), equals=uids(cluster))
    assert {pod.name for batch in copy.batches[seen:] for pod in batch.changes.puts} == {"p-0"}
    assert sum(len(batch.changes.drops) for batch in copy.batches) == 1
    assert copy.lists == 1


def test_a_checkpoint_is_resumed_without_a_list(loop, client, cluster):
    cluster.create(k.pod("stays"), k.pod("goes"))
    before = Copy(loop, client).ready()
    before.running.cancel()
    cluster.delete("Pod", "goes")
    # The node takes the cluster's version past the last change of a pod, so only silence shows that nothing is left.
    cluster.create(k.pod("new"), k.node("n"))
    after = Copy(loop, client, version=before.version, rows=before.rows).ready()
    assert (after.names(), after.lists) == (["new", "stays"], 0)


def test_a_checkpoint_from_the_future_gives_a_list_that_finds_deletes_and_reused_names(loop, client, cluster):
    cluster.create(k.pod("reused"), k.pod("deleted"))
    rows = loop.wait(listing.list_records(client, PODS))
    cluster.delete("Pod", "reused")
    cluster.delete("Pod", "deleted")
    cluster.create(k.pod("reused"))
    copy = Copy(loop, client, version="999999999999", rows=rows).ready()
    assert (set(copy.rows), copy.lists) == (uids(cluster), 1)


def test_a_crash_of_the_api_server_is_reported_and_survived(loop, client, cluster, control_plane):
    copy = Copy(loop, client).ready()
    forgotten_by_the_crash = copy.version
    cluster.create(k.pod("before"))
    eventually(copy.names, equals=["before"])
    control_plane.crash_apiserver()
    eventually(lambda: "cannot reach the API server" in copy.mirror.problems().get("pods", ""))
    assert not copy.mirror.live()
    control_plane.start_apiserver()
    cluster.delete("Pod", "before")
    cluster.create(k.pod("after"))
    eventually(copy.names, equals=["after"])
    eventually(lambda: copy.mirror.live() and not copy.mirror.problems())

    late = Copy(loop, client, version=forgotten_by_the_crash)
    eventually(lambda: (late.names(), late.lists), equals=(["after"], 1))


def test_a_connection_that_goes_silent_is_replaced(loop, cluster, control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr(informer, "WATCH_S", 2)
    monkeypatch.setattr(informer, "SILENCE_MARGIN_S", 0.5)
    pipes, silenced = [], []

    async def pipe(source, sink):
        while data := await source.read(65536):
            sink.write(data)

    async def relay(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        silenced.extend((writer, upstream_writer))
        pipes.extend(map(asyncio.create_task, (pipe(reader, upstream_writer), pipe(upstream_reader, writer))))

    server = loop.wait(asyncio.start_server(relay, "127.0.0.1", 0))
    relayed = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    (tmp_path / "config").write_text(cluster.kubeconfig.read_text().replace(control_plane.url, relayed))
    copy = Copy(loop, loop.connect(tmp_path / "config")).ready()
    loop.do(lambda: [each.cancel() for each in pipes])
    cluster.create(k.pod("unheard"))
    eventually(copy.names, equals=["unheard"])
    assert copy.lists == 1
    loop.do(lambda: [each.close() for each in (server, *silenced)])


def test_an_absent_crd_reads_as_empty_until_it_appears(loop, client, cluster, control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr(informer, "POLL_S", 0.1)
    cluster.create(k.pod_group("old", 1))
    copy = Copy(loop, client, WATCHED["podgroups"]).ready()
    volcano.remove_crds(cluster)
    eventually(lambda: copy.lists == 2 and not copy.rows)
    assert not copy.mirror.problems()

    powerless = loop.connect(control_plane.write_kubeconfig(tmp_path / "config", account(cluster, "powerless")))
    eventually(lambda: "PodGroup" not in cluster.discover())
    assert loop.wait(listing.list_records(powerless, WATCHED["podgroups"])) == {}
    eventually(lambda: loop.wait(Discovery(powerless).lacks(WATCHED["podgroups"])))
    assert not loop.wait(Discovery(powerless).lacks(WATCHED["jobs"]))

    volcano.install_crds(cluster)
    cluster.create(k.pod_group("new", 1))
    eventually(copy.names, equals=["new"])


def test_the_version_that_is_served_is_read(loop, client, cluster):
    cluster.create(k.pod_group("g", 1))
    collection = served = WATCHED["podgroups"]
    for version in ("v2", "v3"):
        collection = dataclasses.replace(served, path=served.path.replace("v1beta1", version), fallback=collection)
    copy = Copy(loop, client, collection).ready()
    assert (copy.names(), copy.lists) == (["g"], 1)
    assert loop.wait(listing.list_records(client, collection)) == copy.rows


def test_missing_rights_are_named(loop, cluster, control_plane, tmp_path):
    token = account(cluster, "lister", ("", ["pods"], ["list"]))
    copy = Copy(loop, loop.connect(control_plane.write_kubeconfig(tmp_path / "config", token)))
    with pytest.raises(
        KubeError, match=r'^cannot watch pods: .*"system:serviceaccount:default:lister".*by RBAC[^\n]*$'
    ):
        copy.running.result(30)


def test_reading_stops_while_nothing_is_taken(loop, client, cluster, monkeypatch):
    monkeypatch.setattr(buffer, "CAPACITY", 4)
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    cluster.create(*k.pods("p", 12))
    decoded = []
    counted = dataclasses.replace(PODS, decode=lambda raw: decoded.append(raw) or PODS.decode(raw))
    copy = Copy(loop, client, counted, taking=False)
    eventually(lambda: len(decoded), equals=4)
    consistently(lambda: len(decoded) == 4, for_s=0.3)
    loop.start(copy.follow())
    assert len(copy.ready().rows) == 12


def test_an_object_that_cannot_be_read_stops_no_other(loop, client, cluster):
    def decode(raw):
        if b"poison" in raw:
            raise ValueError("unreadable")
        return PODS.decode(raw)

    cluster.create(k.pod("a"), k.pod("b", labels={"poison": "yes"}), k.pod("c"))
    copy = Copy(loop, client, dataclasses.replace(PODS, decode=decode)).ready()
    assert copy.names() == ["a", "c"]
    cluster.patch("Pod", "a", {"metadata": {"labels": {"poison": "yes"}}})
    cluster.delete("Pod", "a")
    eventually(copy.names, equals=["c"])


def test_a_lone_surrogate_that_the_server_passes_on_stops_nothing(loop, client, cluster):
    def create(name):
        opaque = {"driver": "example.com", "parameters": {"text": "HERE"}}
        spec = {"devices": {"config": [{"opaque": opaque}]}}
        body = json.dumps({"metadata": {"name": name}, "spec": spec}).replace("HERE", r"\ud800").encode()
        response = loop.wait(client.send(Request("POST", path, body)))
        assert response.ok and rb"\ud800" in response.body, response

    path = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"
    create("listed")
    copy = Copy(loop, client, WATCHED["resourceclaims"]).ready()
    create("watched")
    eventually(lambda: sorted(copy.rows), equals=["default/listed", "default/watched"])
    assert copy.lists == 1
