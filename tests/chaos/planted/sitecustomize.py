"""Python imports this at start-up when its folder is on PYTHONPATH, so pgsched itself has no switch for a bug."""

import os

from bugs import BUGS

BUGS[os.environ["PLANTED_BUG"]]()
