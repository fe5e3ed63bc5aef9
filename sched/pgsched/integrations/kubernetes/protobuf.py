"""Kubernetes' own encoding. The API server reads it in a fraction of the time that JSON takes, and loses no byte."""

from collections.abc import Iterable, Iterator

from pgsched.model.records import Ref

TYPE = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
_VARINT, _DELIMITED = 0, 2


def _varint(value: int) -> bytes:
    return b"%c" % value if value < 0x80 else b"%c%b" % (value & 0x7F | 0x80, _varint(value >> 7))


def _field(number: int, content: bytes) -> bytes:
    """For numbers below 16."""
    return b"%c%b%b" % (number << 3 | _DELIMITED, _varint(len(content)), content)


def _number(number: int, value: int) -> bytes:
    return b"%c%b" % (number << 3 | _VARINT, _varint(value))


def _envelope(api_version: bytes, kind: bytes) -> bytes:
    return _MAGIC + _field(1, _field(1, api_version) + _field(2, kind))


_BINDING, _EVENT = _envelope(b"v1", b"Binding"), _envelope(b"events.k8s.io/v1", b"Event")
_NODE = _field(1, b"Node")


def binding(pod: Ref, node: str) -> bytes:
    """The field numbers are those of runtime.Unknown, Binding, ObjectMeta and ObjectReference."""
    metadata = _field(1, pod.name.encode()) + _field(5, pod.uid.encode())
    target = _NODE + _field(3, node.encode())
    return _BINDING + _field(2, _field(1, metadata) + _field(2, target))


def event(
    name: str,
    at_ns: int,
    instance: str,
    action: str,
    reason: str,
    regarding: Ref,
    api_version: str,
    note: str,
    kind: str,
) -> bytes:
    """The field numbers are those of Event, ObjectMeta, MicroTime and ObjectReference."""
    seconds, nanos = divmod(at_ns, 10**9)
    moment = _number(1, seconds) + _number(2, nanos)
    reference = message(
        {1: regarding.kind, 2: regarding.namespace, 3: regarding.name, 4: regarding.uid, 5: api_version}
    )
    texts = message({4: "pgsched", 5: instance, 6: action, 7: reason, 10: note, 11: kind})
    return _EVENT + _field(2, _field(1, message({1: name})) + _field(2, moment) + _field(8, reference) + texts)


def message(texts: dict[int, str]) -> bytes:
    return b"".join(_field(number, text.encode()) for number, text in texts.items())


def replaced(encoded: bytes, path: tuple[int, ...], values: Iterable[bytes]) -> bytes:
    """An object with these values for one field, which `path` leads to by the fields' numbers."""
    return _MAGIC + _replaced(encoded.removeprefix(_MAGIC), (2, *path), values)


def _replaced(encoded: bytes, path: tuple[int, ...], values: Iterable[bytes]) -> bytes:
    number, below, fields = path[0], path[1:], list(_fields(encoded))
    if below:
        values = [_replaced(b"".join(content for each, _, content in fields if each == number), below, values)]
    kept = b"".join(whole for each, whole, _ in fields if each != number)
    return kept + b"".join(_field(number, value) for value in values)


def _fields(encoded: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each one's number, its whole encoding, and its content. Kubernetes has no fields of a fixed width."""
    end = 0
    while (start := end) < len(encoded):
        tag, at = _read_varint(encoded, start)
        value, at = _read_varint(encoded, at)
        end = at + {_VARINT: 0, _DELIMITED: value}[tag & 7]
        yield tag >> 3, encoded[start:end], encoded[at:end]


def _read_varint(encoded: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    if encoded[at] < 0x80:
        return encoded[at], at + 1
    rest, end = _read_varint(encoded, at + 1)
    return encoded[at] & 0x7F | rest << 7, end
