"""Tenon compiles a trained network into an engine for an NVIDIA GPU or a CPU, and runs it."""

from tenon import _native
from tenon.description import Description, Timing
from tenon.engine import Engine, build, load
from tenon.errors import BadInputError, CheckFailedError, Error, UnavailableError

__version__ = _native.version()

__all__ = [
    "BadInputError",
    "CheckFailedError",
    "Description",
    "Engine",
    "Error",
    "Timing",
    "UnavailableError",
    "build",
    "load",
]
