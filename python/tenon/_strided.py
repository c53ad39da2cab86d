"""Arrays of any library, known only by DLPack or `__cuda_array_interface__`."""

import ctypes
import functools
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon import _native
from tenon._dtypes import LIBRARY_TYPES, TENON_TYPES
from tenon.errors import BadInputError, UnavailableError

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 1, 2, 3, 13
_LEGACY_STREAM = 1  # In both protocols, and as a handle of the driver. Context.run works on it.
_POINTER_DEVICE_ORDINAL = 9


class GpuArray:
    """An output on the GPU, for inputs of a library that Tenon does not know. Its run has finished.

    It has `__dlpack__` and `__cuda_array_interface__`, so that library can take it over with no copy.
    Once dropped, its memory serves a later run: finish any reading of it on a non-blocking stream first.
    """

    def __init__(self, array: _native.Array, gpu: int) -> None:
        self._array, self._gpu = array, gpu

    def __repr__(self) -> str:
        return f"<tenon.GpuArray of {self.dtype}{list(self.shape)} on cuda:{self._gpu}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(LIBRARY_TYPES[self._array.type])

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        address = 0 if 0 in self.shape else self._array.address
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": (address, False)}

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        return self._array.to_dlpack(self._gpu).__dlpack__(**options)  # type: ignore[attr-defined]

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._gpu


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise UnavailableError(f"an array on a GPU needs NVIDIA's driver: {error}") from None


def _cuda(function: str, *arguments: Any) -> None:
    words = (ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)
    if status := getattr(_driver(), function)(*words):
        raise BadInputError(f"expected an array that CUDA can use, found the error {status} in {function}")


@contextmanager
def _primary_context(gpu: int) -> Iterator[None]:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _cuda("cuDeviceGet", ctypes.byref(device), gpu)
    _cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    with ExitStack() as undo:
        undo.callback(_cuda, "cuDevicePrimaryCtxRelease_v2", device)
        _cuda("cuCtxPushCurrent_v2", context)
        undo.callback(_cuda, "cuCtxPopCurrent_v2", ctypes.byref(context))
        yield


@dataclass(frozen=True)
class Strided:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # In bytes.
    address: int
    gpu: int | None
    owner: object
    stream: int | None = None  # On which it may still be written.

    @property
    def is_row_major(self) -> bool:
        return (
            self.strides is None
            or 0 in self.shape
            or all(
                size == 1 or stride == self.dtype.itemsize * math.prod(self.shape[axis + 1 :])
                for axis, (size, stride) in enumerate(zip(self.shape, self.strides, strict=True))
            )
        )

    def view(self, address: int | None = None) -> _native.Array:
        type = TENON_TYPES[self.dtype.name]
        return _native.Array.at_address(type, self.shape, address or self.address, self.gpu is not None)

    def to_numpy(self) -> np.ndarray[Any, Any]:
        """A row-major copy. On a GPU, its context must be current."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        assert self.strides is not None
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
        copy = span.ctypes.data, self.address - before, span.size
        if self.gpu is None:
            ctypes.memmove(*copy)
        else:
            _cuda("cuMemcpyDtoHAsync_v2", *copy, _LEGACY_STREAM)
            _cuda("cuStreamSynchronize", _LEGACY_STREAM)
        return np.asarray(np.ndarray(self.shape, self.dtype, span, before, self.strides), order="C")

    @contextmanager
    def ready_on_gpu(self) -> Iterator[_native.Array]:
        """Row-major, and fit to be read on the legacy stream."""
        assert self.gpu is not None
        with _primary_context(self.gpu), ExitStack() as undo:
            if self.stream is not None:
                _cuda("cuStreamSynchronize", self.stream)
            address = ctypes.c_uint64(self.address)
            if not self.is_row_major:
                # By way of the host, since no library is at hand whose kernel could do it.
                dense = self.to_numpy()
                _cuda("cuMemAlloc_v2", ctypes.byref(address), dense.nbytes)
                undo.callback(_cuda, "cuMemFree_v2", address)
                _cuda("cuMemcpyHtoDAsync_v2", address, dense.ctypes.data, dense.nbytes, _LEGACY_STREAM)
                _cuda("cuStreamSynchronize", _LEGACY_STREAM)
            yield self.view(address.value)


def from_dlpack(array: Any) -> Strided:
    kind, number = array.__dlpack_device__()
    if kind not in (_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED):
        raise BadInputError(f"expected an array on the CPU or a CUDA GPU, found DLPack's device type {kind}")
    gpu = number if kind in (_DLPACK_CUDA, _DLPACK_MANAGED) else None
    stream = None if gpu is None else _LEGACY_STREAM
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:  # Before DLPack 1.0.
        capsule = array.__dlpack__(stream=stream)
    opened, strides = _native.Array.open_dlpack(capsule)
    dtype = np.dtype(LIBRARY_TYPES[opened.type])
    in_bytes = tuple(stride * dtype.itemsize for stride in strides)
    return Strided(dtype, tuple(opened.shape), in_bytes, opened.address, gpu, opened)


def from_cuda_interface(array: Any, gpu_if_empty: int) -> Strided:
    interface = array.__cuda_array_interface__
    dtype, (address, _) = np.dtype(interface["typestr"]), interface["data"]
    if interface.get("mask") is not None or not dtype.isnative:
        raise BadInputError(f"expected elements in native byte order and no mask, found {interface}")
    gpu = ctypes.c_int(gpu_if_empty)
    if address:
        _cuda("cuPointerGetAttribute", ctypes.byref(gpu), _POINTER_DEVICE_ORDINAL, address)
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    return Strided(dtype, shape, strides, address, gpu.value, array, interface.get("stream"))
