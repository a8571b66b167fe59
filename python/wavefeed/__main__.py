"""The `wavefeed` command."""

import os
import signal
import sys

from wavefeed import _wavefeed


def main() -> None:
    """Runs the command with this process's arguments, and exits with its status."""
    # Python's handler only sets a flag, which the native command never checks.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # By default Lance reserves two cores for I/O, which leaves a small machine one for encoding.
    os.environ.setdefault("LANCE_IO_CORE_RESERVATION", "0")
    sys.exit(_wavefeed.main(["wavefeed", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
