"""Packs a build of the preset `windows` as a wheel: windows_wheel.py BUILD_FOLDER WHEEL_FOLDER

pip would build for the system that it runs on, so only the metadata comes from the usual back end.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core.build import prepare_metadata_for_build_wheel

WHEEL = "Wheel-Version: 1.0\nGenerator: tenon\nRoot-Is-Purelib: false\nTag: cp311-cp311-win_amd64\n"


def pack(build: Path, wheels: Path) -> None:
    with tempfile.TemporaryDirectory() as root:
        Path(root, prepare_metadata_for_build_wheel(root), "WHEEL").write_text(WHEEL)
        package = Path(root, "tenon")
        shutil.copytree("python/tenon", package, ignore=shutil.ignore_patterns("__pycache__"))
        install = ["cmake", "--install", str(build), "--strip", f"--prefix={package}"]
        for component in ([], ["--component=python"]):
            subprocess.run(install + component, check=True, stdout=subprocess.DEVNULL)
        wheels.mkdir(exist_ok=True)
        subprocess.run([sys.executable, "-m", "wheel", "pack", f"--dest-dir={wheels}", root], check=True)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
