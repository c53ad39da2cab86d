"""The commands of an installed wheel."""

import signal
import sys
from pathlib import Path

from tenon._process import become


def _become(command: str) -> None:
    if sys.platform == "win32":
        command += ".exe"
    else:
        # Python ignores these, which the command would inherit.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
    become(Path(__file__).parent / "bin" / command, [command, *sys.argv[1:]])


def main() -> None:
    _become("tenon")


def trtexec() -> None:
    _become("tenon-trtexec")


if __name__ == "__main__":
    main()
