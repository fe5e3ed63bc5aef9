"""`make cluster-test`: runs the tests of this folder in isolation. Its arguments go to pytest."""

import os
import signal
import sys
from pathlib import Path

from cluster import debian, isolation
from pgsched.sandbox import SandboxError

PROGRAMS = ("buildah", "containerd", "containernetworking-plugins", "iproute2", "runc", "socat")


def main():
    if os.geteuid() != 0:
        sys.exit("The cluster test runs a kubelet, which needs root.")
    for ending in isolation.ENDINGS:
        signal.signal(ending, signal.default_int_handler)
    try:
        programs = debian.programs(*PROGRAMS)
        pytest = [sys.executable, "-m", "pytest", f"--override-ini=testpaths={Path(__file__).parent}", *sys.argv[1:]]
        sys.exit(isolation.run(pytest, programs))
    except SandboxError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


main()
