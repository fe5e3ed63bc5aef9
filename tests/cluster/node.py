"""The one node: containerd, the kubelet, and CoreDNS for its pods."""

import json
from pathlib import Path

import yaml

from cluster import control_plane, network
from cluster.isolation import HOST_NAME, SCRATCH, machine_network
from pgsched.sandbox import objects as k
from pgsched.sandbox import programs
from pgsched.sandbox.process import Child

GPUS = 4
"""Advertised, not real. Pods compete for these, so that scenarios do not depend on the machine's size."""

_SOCKET = Path("/run/containerd/containerd.sock")
_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox_image}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{scratch}/cni"}}
"""
_CNI = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": network.BRIDGE,
            "ipam": {
                "type": "host-local",
                "subnet": network.PODS,
                "routes": [{"dst": "0.0.0.0/0", "gw": network.NODE_ADDRESS}],
            },
        }
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": str(control_plane.AUTHORITY)}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [network.NODE_ADDRESS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    # The machine is not the kubelet's own: it must put up with its swap and disk, and with what it may not set.
    "failSwapOn": False,
    "evictionHard": {"memory.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "oomScoreAdj": 0,
    "featureGates": {"KubeletInUserNamespace": True},
}
_COREFILE = f"""
cluster.local {{
    bind {network.NODE_ADDRESS}
    kubernetes {{
        kubeconfig {control_plane.KUBECONFIG}
    }}
}}
"""


def start_containerd(sandbox_image):
    (SCRATCH / "cni").mkdir()
    (SCRATCH / "cni/pods.conflist").write_text(json.dumps(_CNI))
    config = SCRATCH / "containerd.toml"
    config.write_text(_CONTAINERD.format(sandbox_image=sandbox_image, scratch=SCRATCH))
    containerd = _spawn("containerd", f"--config={config}")
    containerd.wait_until(_SOCKET.exists, "containerd listens")
    return containerd


def start_kubelet(client):
    config = SCRATCH / "kubelet.yaml"
    config.write_text(yaml.safe_dump(_KUBELET))
    kubelet = _spawn(
        programs.fetch(*programs.KUBERNETES) / "kubelet",
        f"--config={config}",
        f"--kubeconfig={control_plane.FOLDER}/kubelet.conf",
        f"--node-ip={network.NODE_ADDRESS}",
    )
    kubelet.wait_until(lambda: client.get("Node", HOST_NAME), "the node is registered")
    client.patch("Node", HOST_NAME, {"status": {"capacity": {k.GPU: str(GPUS)}}}, status=True)

    def takes_pods():
        node = client.get("Node", HOST_NAME)
        return k.GPU in node["status"]["allocatable"] and not node["spec"].get("taints")

    kubelet.wait_until(takes_pods, "the node is ready")
    return kubelet


def start_dns():
    with machine_network():
        coredns = programs.fetch("coredns") / "coredns"
    config = SCRATCH / "Corefile"
    config.write_text(_COREFILE)
    return _spawn(coredns, f"-conf={config}")


def _spawn(program, *flags):
    return Child([program, *flags], SCRATCH / f"{Path(program).name}.log", env={"PATH": "/usr/bin:/usr/sbin"})
