"""Workloads that run a shell script. Further arguments are those of `pgsched.sandbox.objects.pod`."""

from cluster import images
from pgsched.sandbox import objects as k

UNTIL_STOPPED = "trap exit TERM; sleep infinity & wait"


def pod(name, script=UNTIL_STOPPED, gpus=0, *, image=images.BUSYBOX, **options):
    container = k.container("main", "10m", "16Mi", gpus, image=image, command=["sh", "-ec", script])
    return k.pod(name, containers=[container], restartPolicy="Never", **options)


def job(name, script, gpus=0, *, parallelism=1, completions=None, **options):
    """It fails with its first pod that does."""
    template = pod(name, script, gpus, **options)
    return k.job(
        template, parallelism, completions=completions or parallelism, completionMode="Indexed", backoffLimit=0
    )


def deployment(template):
    return k.deployment(template | {"spec": template["spec"] | {"restartPolicy": "Always"}})
