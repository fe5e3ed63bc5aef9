"""Lists and watches, from the bytes of the answer to the batch that would be stored."""

import asyncio
import json
from unittest.mock import AsyncMock, patch

import msgspec
import pytest
from hypothesis import strategies as st

from fuzz.effort import fuzz
from fuzz.inputs import cuts, edited, edits, pieces, places
from fuzz.wires import Answering, chunked
from pgsched.integrations.installation import Installation
from pgsched.integrations.kubernetes import wire
from pgsched.integrations.registry import watched
from pgsched.kube.buffer import Buffer
from pgsched.kube.errors import KubeError
from pgsched.kube.informer import Informer
from pgsched.kube.listing import list_records
from pgsched.model.lenient_json import decode_leniently

NAMESPACES = next(each for each in watched(Installation()) if each.name == "namespaces")
HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
EXPIRED = b'{"type":"ERROR","object":{"kind":"Status","metadata":{},"code":410}}\n'
UNREAD = (b"{}", rb'"\ud800"', rb'{"\udc00\u0000":"\\ud800"}', b"1e999", b'"\xff"', b"[" * 3000 + b"]" * 3000)
"""What a tenant can put in a field that pgsched does not read."""
NOISE = st.sampled_from([b"", b"\n", b"null", b'"', b"\\", b"{", b"}", b"[" * 3000, b"\xff", b"\0", rb"\ud800"])

changes = st.lists(
    st.tuples(
        st.sampled_from(["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]), st.sampled_from("abc"), st.sampled_from(UNREAD)
    ),
    max_size=6,
)


def namespace(name, version=1, unread=b"{}"):
    meta = {"name": name, "uid": name, "resourceVersion": str(version), "labels": {"version": str(version)}}
    return b'{"spec":%s,"metadata":%s}' % (unread, json.dumps(meta).encode())


def stream(events):
    return b"".join(
        b'{"type":"%s","object":%s}\n' % (kind.encode(), namespace(name, version, unread))
        for version, (kind, name, unread) in enumerate(events, 1)
    )


def after(events):
    """The version of each namespace, and that of the collection."""
    last = {name: (kind, str(version)) for version, (kind, name, _) in enumerate(events, 1) if kind != "BOOKMARK"}
    return {name: version for name, (kind, version) in last.items() if kind != "DELETED"}, str(len(events))


def followed(data, at=()):
    """As `after`, and the name of the error that ended the watch."""

    async def watch():
        buffer, error = Buffer(NAMESPACES, lambda: None), None
        informer = Informer(Answering([HEAD, *pieces(chunked(pieces(data, at)), at)]), None, NAMESPACES, buffer, "0")
        try:
            await informer._watch()
        except KubeError as raised:
            assert raised.transient
            error = type(raised).__name__
        buffer.advance(informer._version, bookmark=True)
        batch = buffer.take()
        return {each.key: each.labels.get("version") for each in batch.changes.puts}, batch.version, error

    with patch("asyncio.sleep", AsyncMock()):
        return asyncio.run(watch())


def listed(body):
    async def ask():
        return await list_records(Answering([HEAD + chunked([body])]), NAMESPACES)

    return sorted(asyncio.run(ask()))


def page(*items):
    return b'{"metadata":{"resourceVersion":"9"},"items":[%s]}' % b",".join(items)


@fuzz(changes, places, cuts)
def test_a_watch_amounts_to_its_whole_events_however_it_is_cut(events, end, at):
    data = stream(events)
    assert followed(data, at) == (*after(events), None)
    part = data[: end % (len(data) + 1)]
    assert followed(part, at) == (*after(events[: part.count(b"\n")]), None)


@fuzz(changes, changes, cuts)
def test_nothing_after_an_error_counts(events, later, at):
    assert followed(stream(events) + EXPIRED + stream(later), at) == (*after(events), "Expired")


@fuzz(changes, edits(NOISE), cuts)
def test_a_watch_never_passes_a_line_that_is_no_event(events, damage, at):
    line = edited(b'{"type":"ADDED","object":{"metadata":{"name":"z"}}}', damage)
    found, version, error = followed(stream(events) + line + b"\n", at)
    try:
        json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        assert error and "z" not in found and int(version or 0) <= len(events)


@fuzz(st.lists(st.sampled_from(UNREAD), max_size=3), places, edits(NOISE))
def test_a_list_is_whole_or_an_error(unread, end, damage):
    names = list("abc"[: len(unread)])
    body = page(*(namespace(name, 1, each) for name, each in zip(names, unread, strict=True)))
    assert listed(body) == names
    with pytest.raises(KubeError, match="not a list"):
        listed(body[: end % (len(body) - 1) + 1])
    try:
        assert len(listed(edited(body, damage))) <= len(names)
    except KubeError as error:
        assert error.transient


@fuzz(
    st.lists(st.sampled_from(["\\", "u", "0000", "d800", "\0", "\ud800", "\udc00", "\U0001f600", '"', "["])).map(
        "".join
    )
)
def test_a_text_changes_only_where_no_table_could_hold_it(text):
    meant = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert decode_leniently(msgspec.json.decode, json.dumps(text).encode()) == meant
    assert wire.decode(json.dumps(text), str) == meant.replace("\0", "\ufffd")


def test_a_lone_surrogate_in_one_object_stops_neither_a_list_nor_a_watch():
    assert listed(page(namespace("a", 1, rb'"\ud800"'), namespace("b"))) == ["a", "b"]
    assert followed(stream([("ADDED", "a", rb'"\ud800"'), ("ADDED", "b", b"{}")])) == ({"a": "1", "b": "2"}, "2", None)


@pytest.mark.parametrize(
    "body",
    [b'{"kind":"Status","metadata":{}}', page(b"null"), b'{"metadata":{"continue":"\xff"},"items":[]}'],
    ids=["no items", "an item that is no object", "not UTF-8"],
)
def test_what_is_not_a_list_does_not_empty_the_mirror(body):
    with pytest.raises(KubeError) as raised:
        listed(body)
    assert raised.value.transient


@pytest.mark.parametrize(
    ("start", "error"),
    [(EXPIRED, "Expired"), (b'{"type":"ODD","object":%s}\n' % namespace("z"), "KubeError")],
    ids=["an error", "an unknown type"],
)
def test_an_event_that_is_no_change_is_not_stored_as_one(start, error):
    assert followed(start + stream([("ADDED", "a", b"{}")])) == ({}, "0", error)
