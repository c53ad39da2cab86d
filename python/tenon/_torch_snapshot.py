"""Telling quickly that tensors lie where and how they did, and have not lost a mark of copy-on-write.

To ask PyTorch that about each weight takes longer than a small model runs on a GPU. The answers are fields of
the C++ objects behind a tensor, so this file compares the bytes of those instead. It writes and interprets
none. Trials find how far the fields reach, and if one fails, snapshots cover nothing.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

_Change: TypeAlias = Callable[[Any], object]
_Locate: TypeAlias = Callable[[Any], int]

_START = 16  # Before it lie an object's class and its count of references.
_ENDS = range(_START + 8, 192, 8)
_SHAPE, _STRIDES = (2, 2, 2, 2, 2), (96, 40, 18, 8, 3)  # With more axes, these lie outside the TensorImpl.


def _fields(address: int, end: int) -> Any:
    """A view, which owns nothing."""
    return (ctypes.c_char * (end - _START)).from_address(address + _START)


def _trial_tensor() -> Any:
    tensor = torch.zeros(256, dtype=torch.float16, device="cpu").as_strided(_SHAPE, _STRIDES).detach()
    torch._lazy_clone(tensor)
    return tensor


def _new_data(make: Callable[[Any], Any]) -> _Change:
    return lambda tensor: setattr(tensor, "data", make(tensor.data))


# The Python object, its TensorImpl and its StorageImpl, each with what must show in it. Each owns the next.
_OBJECTS: list[tuple[_Locate, list[_Change]]] = [
    (id, [lambda tensor: torch.utils.swap_tensors(tensor, _trial_tensor())]),
    (
        lambda tensor: tensor._cdata,
        [
            _new_data(lambda data: data.view(torch.bfloat16)),
            _new_data(lambda data: data.as_strided(_SHAPE, _STRIDES, 1)),
            _new_data(lambda data: data.as_strided(_SHAPE, (*_STRIDES[:-1], 2))),
            _new_data(lambda data: data.as_strided((*_SHAPE[:-1], 3), _STRIDES)),
            _new_data(lambda _: _trial_tensor()),
        ],
    ),
    (lambda tensor: tensor.untyped_storage()._cdata, [lambda tensor: tensor.data.add_(1)]),
]


def _end_of_fields(locate: _Locate, changes: Sequence[_Change]) -> int | None:
    """The first at which every change shows, so that it lies within the object."""

    def shows(change: _Change, end: int) -> bool:
        tensor = _trial_tensor()
        fields = _fields(locate(tensor), end)
        before = bytes(fields)
        change(tensor)
        return bytes(fields) != before

    end = next((end for end in _ENDS if all(shows(change, end) for change in changes)), None)
    return None if end is None or shows(_new_data(lambda same: same), end) else end


@functools.cache
def _extents() -> list[tuple[_Locate, int]]:
    """Of all the objects, or of none."""
    try:
        found = [(locate, end) for locate, changes in _OBJECTS if (end := _end_of_fields(locate, changes))]
    except (AttributeError, RuntimeError):  # The trials use PyTorch's private names.
        return []
    return found if len(found) == len(_OBJECTS) else []


class Snapshot:
    """It keeps nothing alive. So it reads an object only once the bytes of its owner have matched."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.uncovered: list[int] = []
        """The positions of the tensors about which `matches` says nothing."""
        covered = []
        for position, tensor in enumerate(tensors):
            if _extents() and tensor.ndim <= len(_SHAPE):
                covered.append(tensor)
            else:
                self.uncovered.append(position)
        views = [[_fields(locate(tensor), end) for tensor in covered] for locate, end in _extents()]
        self._levels = [(each, b"".join(each)) for each in views]

    def matches(self) -> bool:
        """The caller must hold tensors with the ids of those that it was taken of."""
        return all(b"".join(views) == taken for views, taken in self._levels)
