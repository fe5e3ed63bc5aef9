"""The cluster's network: one bridge. There is no kube-proxy, so only headless Services and the API server's work."""

from cluster.shell import run

BRIDGE = "pods"
PODS = "10.244.0.0/24"
NODE_ADDRESS = "10.244.0.1"
SERVICES = "10.96.0.0/24"
API_ADDRESS = "10.96.0.1"


def set_up():
    run("ip", "link", "set", "lo", "up")
    # Pods look for the API server at the first address of the Services' range.
    run("ip", "address", "add", f"{API_ADDRESS}/32", "dev", "lo")
    # Without an address of its own, a bridge takes its lowest port's, and pods lose the node when that one leaves.
    run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "up", "type", "bridge")
    run("ip", "address", "add", f"{NODE_ADDRESS}/24", "dev", BRIDGE)
