"""A bad index raises an exception on the CPU. On a GPU it fails an assertion, which ends all use of CUDA."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

_INDEX_TYPES = (torch.int64, torch.int32, torch.bool)


def _may_assert(operator: Any, arguments: Any) -> bool:
    if operator.namespace != "aten" or operator.is_view:
        return False
    tensors = [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
    return any(x.dtype in _INDEX_TYPES for x in tensors) and any(x.is_cuda for x in tensors)


class _FirstOnTheCpu(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = args, kwargs or {}
        if _may_assert(func, arguments):
            copies = pytree.tree_map_only(torch.Tensor, lambda x: x.to("cpu", copy=True), arguments)
            with contextlib.suppress(NotImplementedError):  # Only the GPU has it.
                func(*copies[0], **copies[1])
        return func(*arguments[0], **arguments[1])


@contextlib.contextmanager
def checked_indices() -> Iterator[None]:
    """Within it, an operator that may take indices is first tried on copies on the CPU."""
    # A function that must be compiled whole refuses to run under a mode.
    with torch.compiler.set_stance("force_eager"), _FirstOnTheCpu():
        yield
