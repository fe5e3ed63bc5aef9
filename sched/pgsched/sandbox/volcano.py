"""Installs Volcano's CustomResourceDefinitions into a cluster, and removes them."""

import functools
from pathlib import Path

import yaml

from pgsched.sandbox.client import Client, ignoring
from pgsched.sandbox.objects import Json
from pgsched.sandbox.process import wait_until

CRD_FOLDER = Path(__file__).with_name("volcano_crds")


@functools.cache
def _crds_by_kind() -> dict[str, Json]:
    crds = [yaml.safe_load(path.read_bytes()) for path in sorted(CRD_FOLDER.glob("*.yaml"))]
    return {crd["spec"]["names"]["kind"]: crd for crd in crds}


def install_crds(client: Client) -> None:
    """Create the CRDs that are missing, and wait until they are served."""
    served = client.discover()
    if missing := [crd for kind, crd in _crds_by_kind().items() if kind not in served]:
        client.create(*missing)
        wait_until(lambda: _crds_by_kind().keys() <= client.discover().keys(), "Volcano's CRDs are served")


def remove_crds(client: Client) -> None:
    names = [crd["metadata"]["name"] for crd in _crds_by_kind().values()]
    for name in names:
        with ignoring(404):
            client.delete("CustomResourceDefinition", name)

    def gone() -> bool:
        stored = any(client.get("CustomResourceDefinition", name) for name in names)
        return not stored and _crds_by_kind().keys().isdisjoint(client.discover())

    wait_until(gone, "Volcano's CRDs are gone")
