"""A local PostgreSQL and Kubernetes control plane, for the demo, tests and benchmarks."""


class SandboxError(Exception):
    """A failure whose message names the cause, fit to show as it is."""
