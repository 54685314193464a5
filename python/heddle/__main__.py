"""The `heddle` command."""

import os
import signal
import sys

from heddle import _native


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handling would make `| head` an error.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("HEDDLE_PYTHON", sys.executable)
    return _native.run_command(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
