"""The back end of `pip install .`: scikit-build-core, after installing missing system packages."""

import subprocess
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:  # type: ignore[no-redef]
    subprocess.run([Path(__file__).with_name("setup.sh"), "system"], check=True)
    return build.get_requires_for_build_wheel(config_settings)
