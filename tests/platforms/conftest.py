import functools
import os
import shutil
from pathlib import Path

import pytest

from systems import ROOT, System


@pytest.fixture(scope="session")
def models():
    folder = Path(os.environ.get("TENON_SHARED_DIR", ROOT.parent / "shared"), "models")
    if not folder.is_dir():
        pytest.skip(f"needs the models in {folder} (set TENON_SHARED_DIR)")
    return folder


@pytest.fixture(scope="session")
def systems(tmp_path_factory):
    """Gives a system by its name."""
    parents = []

    @functools.cache
    def unpack(name):
        parents.append(tmp_path_factory.mktemp(name))
        return System(name, parents[-1])

    yield unpack
    for parent in parents:
        shutil.rmtree(parent)  # pytest keeps its folders.


@pytest.fixture(params=["windows", "arm"])
def system(request, systems):
    return systems(request.param)
