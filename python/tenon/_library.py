"""Importing this loads the package's own libtenon, and refuses another release.

It comes before the native module, which would take any copy in LD_LIBRARY_PATH, and would fail on the first
symbol that another release lacks.
"""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

_FOLDER, _NAME = ("bin", "libtenon.dll") if sys.platform == "win32" else ("lib", "libtenon.so")
_RTLD_DI_ORIGIN = 6


def _path_of(library: ctypes.CDLL) -> Path:
    if sys.platform == "win32":
        file = ctypes.create_unicode_buffer(32768)
        ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(library._handle), file, len(file))
        return Path(file.value)
    folder = ctypes.create_string_buffer(4096)
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(library._handle), _RTLD_DI_ORIGIN, folder)
    return Path(os.fsdecode(folder.value), _NAME)


def _load(package: Path) -> None:
    try:
        release = (package / "release.txt").read_text().strip()
        ctypes.CDLL(str(package / _FOLDER / _NAME))
    except OSError as error:
        raise ImportError(f"the package {package} is damaged, or has not been built: {error}") from None
    # By its bare name it is the first copy that the process has loaded, which the native module will get too.
    library = ctypes.CDLL(_NAME)
    library.tenon_release.restype = ctypes.c_char_p
    found = library.tenon_release().decode()
    if found != release:
        raise ImportError(
            f"the package {package} is Tenon {release}, but the library {_path_of(library)} is Tenon "
            f"{found}. Install both from one release, and load no other into this process"
        )


# An editable install keeps what was built apart from the Python files.
_module = importlib.util.find_spec("tenon._native")
_load(Path(_module.origin if _module and _module.origin else __file__).parent)
