"""How each effect is carried out. Importing a dialect's calls registers them."""

import pgsched.dialects.kubernetes.calls
import pgsched.dialects.kubernetes.events
import pgsched.dialects.kubernetes.volume_calls
import pgsched.dialects.volcano.calls
import pgsched.dialects.volcano.numa
import pgsched.dialects.yunikorn.calls  # noqa: F401
from pgsched.dialects.kubernetes.answers import call

__all__ = ["call"]
