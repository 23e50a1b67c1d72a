"""The real tools that Potato is tested and measured against, each in an environment of its own.

Their pins conflict with each other and with Potato's, so they are only ever reached through a new process.
"""

from peers._checkout import checkout_environ, run_with_checkout
from peers._environments import NAMES, python
from peers._errors import PeerError
from peers._running import OFFLINE_ENV, environ, run

__all__ = ["NAMES", "OFFLINE_ENV", "PeerError", "checkout_environ", "environ", "python", "run", "run_with_checkout"]
