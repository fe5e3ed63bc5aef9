"""Packages from the machine's apt sources, unpacked into the cache. Nothing is installed, so no service starts."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cluster.shell import run
from pgsched.sandbox.programs import cache_folder


def programs(*packages):
    """A folder with these packages, and those of their dependencies that the machine lacks."""
    return _unpacked("programs", packages, installed="/var/lib/dpkg/status")


def root_folder(*packages):
    """A folder with these packages and all their dependencies, to make an image from."""
    return _unpacked("root", packages, installed=os.devnull)


def _unpacked(purpose, packages, installed):
    folder = cache_folder() / "+".join([f"debian-{purpose}", *packages])
    if folder.exists():
        return folder
    print(f"Fetching {', '.join(packages)} with apt into {folder.parent} (first use only)", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for needed in ("lists/partial", "archives/partial"):
            Path(scratch, needed).mkdir(parents=True)
        settings = {
            "Dir::State": scratch,
            "Dir::Cache": scratch,
            "Dir::State::status": installed,
            "Debug::NoLocking": 1,
        }
        apt = ["apt-get", "--quiet", "--yes", *(f"--option={name}={value}" for name, value in settings.items())]
        run(*apt, "update")
        run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
        _unpack(Path(scratch, "archives").glob("*.deb"), Path(scratch, "root"))
        Path(scratch, "root").rename(folder)
    return folder


def _unpack(archives, root):
    """With /usr merged, as on an installed system."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    contents = root.with_suffix(".tar")
    for archive in sorted(archives):
        with contents.open("wb") as output:
            subprocess.run(["dpkg-deb", "--fsys-tarfile", archive], stdout=output, check=True)
        run("tar", "--extract", "--keep-directory-symlink", f"--file={contents}", f"--directory={root}")
