"""A real etcd and kube-apiserver on loopback."""

import contextlib
import socket
from pathlib import Path
from typing import Self

from pgsched.sandbox import objects, programs
from pgsched.sandbox.client import Client
from pgsched.sandbox.keys import Keys
from pgsched.sandbox.process import SERVER_ENVIRONMENT, Child, free_port, write_private

DRA_GATES = (
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
)
"""Those that later releases of Kubernetes have on."""
_GATED_APIS = {
    "DRADeviceTaints": "resource.k8s.io/v1alpha3",
    "MutatingAdmissionPolicy": "admissionregistration.k8s.io/v1beta1",
}


class ControlPlane:
    """The API server wants the token in `kubeconfig`; etcd wants a certificate that only the API server is given."""

    def __init__(self, folder: Path, gates: tuple[str, ...] = ()) -> None:
        """`gates` are the feature gates to turn on, in every component."""
        folder.mkdir(mode=0o700, parents=True)
        self.folder = folder.absolute()
        self.gate_flags = [f"--feature-gates={gate}=true" for gate in gates]
        self._api_flags = [f"--runtime-config={_GATED_APIS[gate]}=true" for gate in gates if gate in _GATED_APIS]
        self.bin = programs.fetch(*programs.KUBERNETES)
        self.port, self.etcd_port, self.etcd_peer_port = free_port(), free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self._keys = Keys(self.folder)
        self.token, self.certificate = self._keys.token, self._keys.certificate
        self.kubeconfig = self.write_kubeconfig(self.folder / "kubeconfig", self.token)
        self.client = Client(self.url, self.token, self.certificate)
        self._etcd: Child | None = None
        self._apiserver: Child | None = None

    def __enter__(self) -> Self:
        try:
            self._start_etcd()
            self.start_apiserver()
            self.client.create(objects.namespace(objects.HOME_NAMESPACE))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.crash_apiserver()
        if self._etcd:
            self._etcd.kill()

    def write_kubeconfig(self, path: Path, token: str) -> Path:
        return write_private(path, self._keys.kubeconfig(self.url, token))

    @property
    def running(self) -> bool:
        return self._apiserver is not None and self._apiserver.running

    def start_apiserver(self) -> None:
        """Start the API server, or start it again on the same port, and wait until it is ready."""
        self._apiserver = self._spawn(
            "kube-apiserver",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--permit-address-sharing",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self._keys.key}",
            f"--etcd-servers=https://127.0.0.1:{self.etcd_port}",
            f"--etcd-cafile={self._keys.etcd_certificate}",
            f"--etcd-certfile={self._keys.etcd_certificate}",
            f"--etcd-keyfile={self._keys.etcd_key}",
            f"--token-auth-file={self._keys.tokens}",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            # As on OpenShift, it takes a right of its own to make an object that blocks its owner's deletion.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={self._keys.signing_key}",
            f"--service-account-signing-key-file={self._keys.signing_key}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--endpoint-reconciler-type=none",
            "--shutdown-watch-termination-grace-period=1s",
            "--profiling=false",
            # Both rely on watch progress notifications, which conda-forge's etcd 3.4 lacks.
            "--feature-gates=SizeBasedListCostEstimate=false,DetectCacheInconsistency=false",
            # Nobody untaints a simulated node, and most tests run no controller that makes service accounts.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self.gate_flags,
            *self._api_flags,
        )
        self._apiserver.wait_until(self.client.is_ready, "kube-apiserver is ready")

    def stop_apiserver(self) -> None:
        if self._apiserver:
            self._apiserver.stop()

    def crash_apiserver(self) -> None:
        if self._apiserver:
            self._apiserver.kill()

    def _start_etcd(self) -> None:
        clients, peers = f"https://127.0.0.1:{self.etcd_port}", f"https://127.0.0.1:{self.etcd_peer_port}"
        tls = [
            f"cert-file={self._keys.etcd_certificate}",
            f"key-file={self._keys.etcd_key}",
            f"trusted-ca-file={self._keys.etcd_certificate}",
            "client-cert-auth",
        ]
        self._etcd = self._spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            # A lone member still sits out one election timeout before it serves.
            "--heartbeat-interval=40",
            "--election-timeout=200",
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
        )
        self._etcd.wait_until(self._etcd_listens, "etcd listens")

    def _etcd_listens(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.etcd_port)):
            return True
        return False

    def _spawn(self, program: str, *flags: str) -> Child:
        # Rarer garbage collection trades some memory for processor time, which the scheduler competes for.
        environment = SERVER_ENVIRONMENT | {"GOGC": "200"}
        return Child([self.bin / program, *flags], self.folder / f"{program}.log", env=environment)
