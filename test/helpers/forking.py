"""Running a check in a forked child."""

import os
import signal
import traceback
import warnings


def in_child(check):
    """Its exit status: 1 if it raises, and a negative signal if it is killed, or hangs."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(120)
        check()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)
