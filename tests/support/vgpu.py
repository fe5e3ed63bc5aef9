"""Nodes and pods as volcano-vgpu-device-plugin and its users write them."""

from pgsched.sandbox import objects as k


def card(uuid, memory=16000, model="Tesla T4", healthy=True, mode="hami-core"):
    return f"{uuid},10,{memory},NVIDIA-{model},{str(healthy).lower()},{mode}:"


def card_node(name, *cards):
    node = k.node(name, cpu=64)
    node["metadata"]["annotations"] = {"volcano.sh/node-vgpu-register": "".join(cards)}
    offered = {"number": 10, "memory": 16000, "cores": 100}
    node["status"]["allocatable"] |= {f"volcano.sh/vgpu-{what}": str(n * len(cards)) for what, n in offered.items()}
    return node


def asks(number=1, memory=None, cores=None, percent=None):
    given = {"number": number, "memory": memory, "cores": cores, "memory-percentage": percent}
    return {f"volcano.sh/vgpu-{what}": str(n) for what, n in given.items() if n is not None}


def card_pod(name, *limits, **options):
    containers = [
        k.container(f"c{i}", resources={"limits": each, "requests": {"cpu": "1", **each}})
        for i, each in enumerate(limits)
    ]
    return k.pod(name, containers=containers, **options)
