"""The `wavefeed` command."""

import os
import signal
import sys

from wavefeed import _wavefeed


def main() -> None:
    """Runs the command with this process's arguments, and exits with its status."""
    # Python's own handler only sets a flag, which the command would never look at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Lance would keep two cores from its encoders, and a small machine's commit would end on one.
    os.environ.setdefault("LANCE_IO_CORE_RESERVATION", "0")
    sys.exit(_wavefeed.main(["wavefeed", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
