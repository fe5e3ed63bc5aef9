"""How each effect is carried out. Importing a dialect's calls registers them."""

import pgsched.integrations.kubernetes.calls
import pgsched.integrations.kubernetes.events
import pgsched.integrations.kubernetes.volume_calls
import pgsched.integrations.volcano.calls
import pgsched.integrations.volcano.numa
import pgsched.integrations.yunikorn.calls  # noqa: F401
from pgsched.integrations.kubernetes.answers import call

__all__ = ["call"]
