"""A Binding in Kubernetes' own encoding, which the API server reads in a fraction of the time that JSON takes."""

from pgsched.model.records import Ref

TYPE = "application/vnd.kubernetes.protobuf"


def _field(number: int, content: bytes) -> bytes:
    """For content of less than 16 KiB."""
    if (length := len(content)) < 0x80:
        return b"%c%c%b" % (number << 3 | 2, length, content)
    return b"%c%c%c%b" % (number << 3 | 2, length & 0x7F | 0x80, length >> 7, content)


_ENVELOPE = b"k8s\0" + _field(1, _field(1, b"v1") + _field(2, b"Binding"))
_NODE = _field(1, b"Node")


def binding(pod: Ref, node: str) -> bytes:
    """The field numbers are those of runtime.Unknown, Binding, ObjectMeta and ObjectReference."""
    metadata = _field(1, pod.name.encode()) + _field(5, pod.uid.encode())
    target = _NODE + _field(3, node.encode())
    return _ENVELOPE + _field(2, _field(1, metadata) + _field(2, target))
