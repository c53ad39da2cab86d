"""Puts Python for Windows in FOLDER, from conda-forge: to link the module against, and to run under Wine."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

import rattler

PACKAGES = ["python 3.11.*", "pip", "numpy"]
WHEELS = ["ml_dtypes", "nvidia-cuda-nvrtc==13.0.*"]


async def _install(prefix: Path, cache: Path) -> None:
    records = await rattler.solve(["conda-forge"], PACKAGES, platforms=["win-64", "noarch"])
    await rattler.install(
        records, prefix, cache_dir=cache, platform=rattler.Platform("win-64"), show_progress=False
    )


def fetch(folder: Path) -> None:
    if folder.is_dir():
        return
    print(f"Installing Python for Windows in {folder}")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        asyncio.run(_install(Path(scratch, "prefix"), Path(scratch, "packages")))
        target = [
            "--platform=win_amd64",
            "--python-version=3.11",
            f"--target={scratch}/prefix/Lib/site-packages",
        ]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", *target, *WHEELS], check=True
        )
        Path(scratch, "prefix").rename(folder)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]).resolve())
