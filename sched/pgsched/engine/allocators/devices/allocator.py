"""Keeps pods to the nodes on which their ResourceClaims can be served."""

from pgsched.engine.framework.allocator import Allocator


class Devices(Allocator):
    pass


ALLOCATOR = Devices
