"""The `heddle` command."""

import os
import signal
import sys

from heddle import _native


def main() -> int:
    # Python's own handling would hold Ctrl-C back until native code returns, and make `| head` an error.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("HEDDLE_PYTHON", sys.executable)
    return _native.run_command(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
