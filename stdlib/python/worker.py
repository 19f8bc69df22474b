"""Starts the process in which the engine runs Python tools.

The working directory is a project, so it leaves the import path before anything else is imported.
"""

import os
import sys

if __name__ == "__main__":
    if sys.hexversion < 0x030A0000:
        sys.exit("Python tools need Python 3.10 or newer; name one with `interpreter` under [python] in config.toml")
    sdk = os.path.dirname(os.path.abspath(__file__))
    relative = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if not os.path.isabs(entry)]
    unwanted = {os.path.realpath(entry) for entry in (".", sdk, *relative)}
    sys.path[:] = [sdk, os.path.join(sdk, "compat"), *(p for p in sys.path if os.path.realpath(p) not in unwanted)]

    from rhagent._worker.server import serve

    serve()
