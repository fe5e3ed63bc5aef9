"""Answers of any shape, cut anywhere: to the scheduler's connections, and to those of commands."""

import asyncio
import json
import socket
from types import SimpleNamespace

import pytest
from hypothesis import strategies as st

from fuzz.effort import fuzz
from fuzz.inputs import cuts, edited, edits, pieces, places, texts
from fuzz.wires import Answering, chunked
from pgsched.kube import blocking
from pgsched.kube.address import Address
from pgsched.kube.errors import KubeError
from pgsched.kube.port_forward import Forwarder, Replica
from pgsched.model.api import Request, Response

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
INTERIM = (b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\nRetry-After: 9\r\n\r\n")
NOISE = st.sampled_from([b"", b"\r\n", b"\n", b" ", b":", b"\0", b"\xff", b"9" * 20, b"-1", b"0", OK])


@st.composite
def answers(draw, interim=INTERIM):
    """The bytes of one that gives its length, and what they mean."""
    status, body = draw(st.sampled_from([200, 201, 409, 429, 503])), draw(st.binary(max_size=40) | st.just(OK))
    head = draw(st.sampled_from(interim)) + b"HTTP/1.1 %d Reason\r\nEmpty:\r\n" % status
    if delay := draw(st.sampled_from([0, 7])):
        head += b"retry-AFTER: %d\r\n" % delay
    if draw(st.booleans()):
        data = head + b"Content-Length: %d\r\n\r\n" % len(body) + body
    else:
        data = head + b"Transfer-Encoding: chunked\r\n\r\n" + chunked(pieces(body, draw(cuts)))
    return data, Response(status, body, delay if status >= 400 else 0)


def received(parts, closes=True, timeout_s=60):
    """None for an error."""

    async def ask():
        try:
            return await Answering(parts, closes).request(timeout_s=timeout_s)
        except OSError:
            return None

    return asyncio.run(ask())


def received_by_a_command(data):
    near, far = socket.socketpair()
    with far:
        far.sendall(data)
        far.shutdown(socket.SHUT_WR)
        try:
            return blocking.exchange(near, "host", Request("GET", "/"), {})
        except OSError:
            return None


@fuzz(answers(), st.just(b"") | NOISE | answers().map(lambda answer: answer[0]), cuts)
def test_an_answer_reads_the_same_however_it_is_cut_and_whatever_follows(answer, after, at):
    data, meant = answer
    assert received([data + after]) == received(pieces(data + after, at)) == meant


@fuzz(answers(), places, cuts)
def test_a_part_of_an_answer_is_an_error(answer, end, at):
    data, _ = answer
    assert received(pieces(data[: end % len(data)], at)) is None


@fuzz(answers(), edits(NOISE), cuts)
def test_a_damaged_answer_has_one_outcome_however_it_is_cut(answer, changes, at):
    data = edited(answer[0], changes)
    assert received([data]) == received(pieces(data, at))


@fuzz(answers(interim=[b""]), places, edits(NOISE))
def test_a_command_never_gets_a_part_of_a_body(answer, end, changes):
    data, meant = answer
    assert received_by_a_command(data)[:2] == meant[:2]
    part = received_by_a_command(data[: end % len(data)])
    assert part is None or part.body in (b"", meant.body)
    damaged = received_by_a_command(edited(data, changes))
    assert damaged is None or 100 <= damaged.status < 1000


def test_an_answer_without_a_length_that_falls_silent_is_not_whole():
    assert received([b"HTTP/1.0 200 OK\r\n\r\nhalf of it"], closes=False, timeout_s=0.01) is None


@pytest.mark.parametrize(
    ("data", "meant"),
    [
        (OK + b"HTTP/1.1 408 Timeout\r\nContent-Length: 4\r\n\r\nidle", Response(200, b"ok")),
        (b"HTTP/1.1 199 Odd\r\nContent-Length: 1\r\n\r\nx" + OK, Response(200, b"ok")),
        (INTERIM[2] + b"HTTP/1.0 503 No\r\n\r\n", Response(503, b"")),
        (b"HTTP/1.0 429 No\r\nRetry-After: " + b"9" * 5000 + b"\r\n\r\n", Response(429, b"", 30)),
    ],
    ids=["a second answer", "an interim body", "an interim header", "an endless delay"],
)
def test_only_the_answer_itself_counts(data, meant):
    assert received([data]) == meant


def test_a_connection_on_which_more_has_come_is_not_used_again():
    async def is_reusable(data):
        client = Answering([data], closes=False)
        await client.request()
        return client.connection.is_reusable

    assert asyncio.run(is_reusable(OK))
    assert not asyncio.run(is_reusable(OK + b"HTTP/1.1 408 Time"))


@pytest.mark.parametrize("length", [2**62, 10**30])
def test_an_absurd_length_is_an_error_to_a_command(length):
    assert received_by_a_command(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % length) is None


@fuzz(st.sampled_from(["http://", "https://", ""]), texts("a", "me:pw@", "[::1]", ":80", "/b", "%", "?", "#", "é"))
def test_an_address_is_refused_or_else_fit_for_a_request_line(scheme, rest):
    if address := Address.parse(scheme + rest):
        assert address.url.isprintable() and " " not in address.url
        assert Address.parse(address.url).url == address.url


@pytest.mark.parametrize("url", ["https://me:\udcff@host", "https://host/a b", "https://ho\0st"], ids=ascii)
def test_an_address_that_no_request_could_carry_is_refused(url):
    assert Address.parse(url) is None


def forwarder(data):
    """Its one connection gives these bytes."""

    def connect():
        near, found.far = socket.socketpair()
        found.far.sendall(data)
        found.far.shutdown(socket.SHUT_WR)
        return near

    found = Forwarder(SimpleNamespace(server=Address.parse("http://127.0.0.1:1"), authorization=""), 60)
    found._connect = connect
    return found


def slices(name="p", port=8080):
    endpoint = {"conditions": {"ready": True}, "targetRef": {"kind": "Pod", "name": name}}
    body = {"items": [{"ports": [{"name": "dashboard", "port": port}], "endpoints": [endpoint]}]}
    return json.dumps(body).replace(', "name": null', "").replace(', "port": null', "").encode()


def replica(body):
    return forwarder(b"HTTP/1.0 200 OK\r\n\r\n" + body).replica("pgsched/pgsched")


@pytest.mark.parametrize(
    "body",
    [slices(name=None), slices(port=None), slices("../../secrets"), slices("p\r\nX: y"), b'{"items": null}'],
    ids=["no name", "no port", "a path", "a header", "null"],
)
def test_an_endpoint_that_names_no_pod_and_port_is_passed_over(body):
    assert replica(slices()) == Replica("pgsched", "p", 8080, False)
    with pytest.raises(KubeError, match="no pod serves"):
        replica(body)


@fuzz(edits(NOISE | st.sampled_from([b"null", b"[" * 3000, b"/", b"\\n"])))
def test_damaged_endpoints_give_a_pod_or_an_error(changes):
    try:
        found = replica(edited(slices(), changes))
    except KubeError as error:
        assert "no pod serves" in str(error) or "not a Kubernetes API server" in str(error)
    else:
        assert found.pod.replace("-", "").isalnum() and found.port


@pytest.mark.parametrize("data", [b"SSH-2.0-OpenSSH\r\n", b"HTTP/1.1 OK\r\n\r\n", b"\xff\xfe\r\n", OK, b""], ids=ascii)
def test_a_port_forward_that_is_not_answered_as_one_is_an_error(data):
    with pytest.raises(KubeError), forwarder(data).forwarded(Replica("pgsched", "p", 8080, False)):
        pass
