"""Builds images with Buildah and loads them into containerd. None is pulled: the bases come from Debian's packages."""

import json
import sys
import tempfile
from pathlib import Path

from cluster import debian
from cluster.isolation import SCRATCH, machine_network
from cluster.shell import run
from pgsched.sandbox.programs import cache_folder

CHECKOUT = Path(__file__).parents[2]
BUSYBOX = "localhost/busybox:test"
PGSCHED = "localhost/pgsched:test"
SPARK = "localhost/spark:test"
_PYTHON = "localhost/python:test"
_PYSPARK = "pyspark==4.0.1"
_DOCKERFILES = Path(__file__).with_name("dockerfiles")
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


def build_busybox():
    _build_from_packages(BUSYBOX, "busybox", "busybox-static")


def build_pgsched():
    """From deploy/Dockerfile as it is, with a stand-in for the official Python image."""
    _build_from_packages(_PYTHON, "python", "base-files", "coreutils", "dash", "libstdc++6", "python3-venv")
    # pip must trust whom the machine trusts.
    authorities = f"--volume={_AUTHORITIES}:{_AUTHORITIES}:ro"
    build(PGSCHED, CHECKOUT / "deploy/Dockerfile", CHECKOUT, f"--build-arg=PYTHON_IMAGE={_PYTHON}", authorities)


def build_spark():
    java = ("base-files", "bash", "coreutils", "dash", "default-jre-headless", "grep", "procps", "python3", "sed")
    with machine_network():
        contexts = {"debian": debian.root_folder(*java), "pyspark": _fetch_pyspark()}
    options = [f"--build-context={name}={folder}" for name, folder in contexts.items()]
    build(SPARK, _DOCKERFILES / "spark.Dockerfile", _DOCKERFILES, *options)


def build(image, dockerfile, context, *options):
    with machine_network():
        _buildah(
            "build", "--isolation=chroot", "--pull-never", f"--file={dockerfile}", f"--tag={image}", *options, context
        )


def load(image):
    archive = SCRATCH / "image.tar"
    _buildah("push", image, f"docker-archive:{archive}:{image}")
    run("ctr", "--namespace=k8s.io", "images", "import", archive)
    archive.unlink()


def tag(image, new_name):
    run("ctr", "--namespace=k8s.io", "images", "tag", "--force", image, new_name)


def _build_from_packages(image, name, *packages):
    with machine_network():
        root = debian.root_folder(*packages)
    build(image, _DOCKERFILES / f"{name}.Dockerfile", root)


def _fetch_pyspark():
    folder = cache_folder() / _PYSPARK.replace("==", "-")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            uv = Path(sys.executable).with_name("uv")
            run(uv, "pip", "install", "--no-cache", f"--python={sys.executable}", f"--target={scratch}", _PYSPARK)
            Path(scratch, "pyspark").rename(folder)
    return folder


def _buildah(action, *arguments):
    # Buildah wants a policy for signatures, and these images, which it has made itself, have none.
    policy = SCRATCH / "policy.json"
    policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    run("buildah", "--storage-driver=overlay", action, f"--signature-policy={policy}", *arguments)
