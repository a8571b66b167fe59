"""The `wavefeed` command."""

import signal
import sys

from wavefeed import _wavefeed


def main() -> None:
    """Runs the command with this process's arguments, and exits with its status."""
    # Python's own handler only sets a flag, which the command would never look at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_wavefeed.main(["wavefeed", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
