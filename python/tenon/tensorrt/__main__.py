"""Runs Python code in which `import tensorrt` gives tenon.tensorrt, as it does in the code's child processes.

python -m tenon.tensorrt SCRIPT [ARGUMENT ...]
python -m tenon.tensorrt -m MODULE [ARGUMENT ...]
python -m tenon.tensorrt COMMAND [ARGUMENT ...]    for one that pip has installed, such as polygraphy
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from tenon._process import become


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    script, *arguments = sys.argv[1:]
    if not script.startswith("-") and not Path(script).exists():
        folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        script = shutil.which(script, path=folders) or script
    path = [str(Path(__file__).with_name("_alias")), os.environ.get("PYTHONPATH")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
    become(sys.executable, [sys.executable, script, *arguments], variables)


if __name__ == "__main__":
    main()
