"""Hands this process over to another program."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn


def become(program: str | Path, words: list[str], variables: Mapping[str, str] = os.environ) -> NoReturn:
    """`words` begin with the program's name."""
    if sys.platform != "win32":
        os.execve(program, words, variables)
    # There, exec would return to the shell at once, and lose the status. Ctrl+C reaches the child too.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(words, executable=program, env=variables))
