"""The command of each system, as it is unpacked from that system's archive."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
EMULATE = ROOT / "scripts/emulate.sh"
ARCHIVES = {"windows": "tenon-*-windows-x86_64.zip", "arm": "tenon-*-linux-aarch64.tar.gz"}


def newest_package(pattern, target):
    packages = sorted((ROOT / "dist").glob(pattern), key=os.path.getmtime)
    if not packages:
        pytest.skip(f"needs `make {target}`")
    return packages[-1]


class System:
    """All that it reads and writes lies in one folder, whose name has spaces and letters beyond Latin-1."""

    def __init__(self, name, parent):
        self.name = name
        self.folder = parent / "Tenon für Ελλάδα 日本"
        self.folder.mkdir()
        if name == "native":
            self.launcher, self.programs = [], ROOT / "build/release/bin"
            if not self.programs.is_dir():
                pytest.skip("needs `make product`")
        else:
            shutil.unpack_archive(newest_package(ARCHIVES[name], name), self.folder)
            self.launcher, (self.programs,) = [EMULATE, name], self.folder.glob("*/bin")

    def path(self, path):
        """As a user of this system would write it."""
        return "Z:" + str(path).replace("/", "\\") if self.name == "windows" else str(path)

    def place(self, file):
        return Path(shutil.copyfile(file, self.folder / file.name))

    def start(self, program, *arguments, status=0, **variables):
        words = [self.path(each) if isinstance(each, Path) else str(each) for each in arguments]
        variables |= {"TENON_DEVICE": "cpu", "TENON_CACHE_DIR": self.path(self.folder / "cache")}
        command = [*self.launcher, program, *words]
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=3600,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def tenon(self, *arguments, program="tenon", status=0):
        suffix = ".exe" if self.name == "windows" else ""
        return self.start(self.programs / (program + suffix), *arguments, status=status)

    def run(self, engine, inputs, names, *options):
        """The outputs, and the messages."""
        for number, (name, array) in enumerate(inputs.items()):
            np.save(file := self.folder / f"entrée {number}.npy", array)
            options += ("--input", f"{name}={self.path(file)}")
        results = self.folder / "résultats"
        shutil.rmtree(results, ignore_errors=True)
        messages = self.tenon("run", engine, *options, "--output-dir", results).stderr
        return {name: np.load(results / f"output_{n}.npy") for n, name in enumerate(names)}, messages
