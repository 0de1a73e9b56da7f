"""What makes it safe to fork while another thread compiles."""

import os
import threading

COMPILING = threading.RLock()
"""A fork waits for this lock, so a child never inherits a half-made kernel, or a lock that a compile took.

One lock serves the whole process, since a fork could take several in an order that deadlocks.
"""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release)
