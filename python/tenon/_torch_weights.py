"""Noticing that tensors have been written since an engine took their values."""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from itertools import compress
from operator import attrgetter
from typing import Any, TypeAlias

import torch

from tenon._arrays import tensor_to_numpy
from tenon._torch_snapshot import Snapshot

Places: TypeAlias = tuple[Hashable, ...]
QuickCheck: TypeAlias = Callable[[Sequence[Any]], bool]

_is_copy_on_write = torch._C._is_cow_tensor
_version_of = attrgetter("_version")
_WATCHES_BY_STORAGE: weakref.WeakKeyDictionary[Any, "weakref.WeakSet[Watch]"] = weakref.WeakKeyDictionary()


def _place_of(tensor: Any) -> Hashable:
    address = torch._C._data_address(tensor)  # data_ptr would count as a write.
    return address, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def places_of(tensors: Sequence[Any]) -> Places:
    """Where and how they lie. The guards of PyTorch 2.11 miss a new shape, strides or type set by `.data`."""
    return tuple(map(_place_of, tensors))


def numpy_copy_of(tensor: Any) -> Any:
    """A view would count as a write, and PyTorch would never again let the tensor be resized."""
    return tensor_to_numpy(tensor.to("cpu", copy=True))


def _digest(tensor: Any) -> bytes:
    return hashlib.sha256(numpy_copy_of(tensor).ravel().view("uint8").data).digest()


class Watch:
    """A tensor's version misses `weight.data += update`, which is how adapters are merged. So each storage is
    marked as copy-on-write instead. It has no second owner, so a write clears the mark and copies nothing.
    """

    def __init__(self, tensors: Sequence[Any]) -> None:
        self._digests = [*map(_digest, tensors)]
        self._mark(tensors)

    @property
    def freed(self) -> set[int]:
        """The positions of the tensors that are gone."""
        return {position for position, storage in enumerate(self._storages) if storage() is None}

    def quick_check(self, tensors: Sequence[Any]) -> QuickCheck:
        """Takes tensors that have not changed. The result tells whether those of their ids are untouched.

        After a no, `places_of` and `changed` tell whether it matters.
        """
        snapshot = Snapshot(tensors)
        # Where there is no mark, the version has to do.
        needs_version = [not (_is_copy_on_write(each) or each.is_inference()) for each in tensors]
        if not any(needs_version):
            needs_version = []

        def remainder(tensors: Sequence[Any]) -> tuple[list[Hashable], list[int]]:
            uncovered = map(tensors.__getitem__, snapshot.uncovered)
            states: list[Hashable] = [(_place_of(each), _is_copy_on_write(each)) for each in uncovered]
            return states, [*map(_version_of, compress(tensors, needs_version))]

        before = remainder(tensors)
        return lambda tensors: snapshot.matches() and remainder(tensors) == before and not self._is_suspect

    def changed(self, tensors: Sequence[Any]) -> set[int]:
        """Takes tensors at the same places as before, and gives the positions of those with other values."""
        # Some operators clear the mark when they only read, and freed addresses are used again.
        changed = {
            position
            for position, (tensor, known) in enumerate(zip(tensors, self._storages, strict=True))
            if (self._is_suspect or not _is_copy_on_write(tensor) or tensor.untyped_storage() is not known())
            and _digest(tensor) != self._digests[position]
        }
        if not changed:
            self._mark(tensors)
        return changed

    def _suspect(self, _: object = None) -> None:
        self._is_suspect = True

    def _mark(self, tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            watches = _WATCHES_BY_STORAGE.setdefault(tensor.untyped_storage(), weakref.WeakSet())
            if tensor.numel() and not _is_copy_on_write(tensor):
                with suppress(RuntimeError):  # Memory that PyTorch has borrowed cannot be marked.
                    torch._lazy_clone(tensor.detach())
                    for other in watches:  # It can no longer see that the mark was cleared.
                        other._suspect()
            watches.add(self)
        self._storages = [weakref.ref(tensor.untyped_storage(), self._suspect) for tensor in tensors]
        self._is_suspect = False
