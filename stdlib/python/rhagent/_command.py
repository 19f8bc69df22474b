"""The `rhagent` command, as the wheel's console script."""

import signal
import sys

from rhagent import _native


def main() -> int:
    """Run the command, and give its exit code."""
    # Python's handler would hold a Ctrl-C back until the command returned, and then print a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(sys.argv)
