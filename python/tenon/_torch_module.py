"""`tenon.build` of a PyTorch module."""

import inspect
import logging
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tenon import _torch_onnx, _torch_shapes
from tenon._dtypes import LIBRARY_TYPES
from tenon._torch_indices import checked_indices
from tenon.engine import Engine
from tenon.errors import BadInputError

_LOG = logging.getLogger("tenon")
_PREFIX = "module."


def _tensors_by_name(tree: Any, root: str = "") -> dict[str, Any]:
    """A name joins the keys and positions that lead to the tensor."""
    return {
        ".".join(filter(None, [root, *(str(astuple(key)[0]) for key in path)])): leaf
        for path, leaf in pytree.tree_leaves_with_path(tree)
        if isinstance(leaf, torch.Tensor)
    }


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives nothing but tensors. The other arguments stay those of the example."""

    def __init__(self, module: Any, example: Any) -> None:
        super().__init__()
        self.module, self.training = module, module.training
        positional = () if isinstance(example, Mapping) else example
        positional = tuple(positional) if isinstance(positional, tuple | list) else (positional,)
        keywords = dict(example) if isinstance(example, Mapping) else {}
        try:
            bound = inspect.signature(module.forward).bind(*positional, **keywords)
        except TypeError as error:
            raise BadInputError(f"example_inputs: {type(module).__name__}.forward: {error}") from None
        self.inputs = _tensors_by_name(keywords or dict(bound.arguments))
        self._leaves, self._structure = pytree.tree_flatten((positional, keywords))
        if not self.inputs:
            raise BadInputError(
                f"example_inputs: expected at least one tensor, found {type(example).__name__}"
            )

    def call(self, tensors: Any) -> dict[str, Any]:
        remaining = iter(tensors)
        leaves = [next(remaining) if isinstance(leaf, torch.Tensor) else leaf for leaf in self._leaves]
        positional, keywords = pytree.tree_unflatten(leaves, self._structure)
        result = self.module(*positional, **keywords)
        has_names = isinstance(result, Mapping) or hasattr(result, "_fields")
        outputs = _tensors_by_name(result, "" if has_names else "output")
        return {f"output.{name}" if name in self.inputs else name: y for name, y in outputs.items()}

    def forward(self, *tensors: Any) -> dict[str, Any]:
        return self.call(tensors)


def _export(flat: _Flat, axes: _torch_shapes.Axes) -> Any:
    try:
        program = torch.onnx.export(
            flat,
            # The exporter would take one tensor that is given twice for one input.
            tuple(tensor.detach().clone() for tensor in flat.inputs.values()),
            input_names=list(flat.inputs),
            dynamic_shapes=(tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values()),),
            opset_version=_torch_onnx.OPSET,
            custom_translation_table=_torch_onnx.CORRECTIONS,
            optimize=False,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise BadInputError(
            f"PyTorch cannot export the whole module: {_torch_onnx.reason_of(error)}. "
            'torch.compile(module, backend="tenon") leaves such parts in PyTorch'
        ) from error
    # The exporter drops writes without a word.
    for spec in program.exported_program.graph_signature.output_specs:
        if "MUTATION" in spec.kind.name:
            target = spec.target.removeprefix(_PREFIX) if spec.target.startswith(_PREFIX) else "an input"
            raise BadInputError(
                f"the module writes to {target}, and an engine has no state. Call eval() first, "
                'or use torch.compile(module, backend="tenon")'
            )
    return program


def _run(engine: Engine, inputs: Mapping[str, Any]) -> dict[str, Any]:
    types = {port.name: getattr(torch, LIBRARY_TYPES[port.type]) for port in engine.describe().inputs}
    return engine.run({name: x.to("cpu", types[name]) for name, x in inputs.items()})


def _check_at(shapes: _torch_shapes.Shapes, flat: _Flat, engine: Engine) -> None:
    try:
        inputs = {name: _torch_shapes.resized(x, shapes[name]) for name, x in flat.inputs.items()}
        with checked_indices():
            expected = flat.call(inputs.values())
    except Exception:  # The module itself does not take these shapes.
        return
    try:
        found = _run(engine, inputs)
    except BadInputError as error:
        _LOG.warning("the module takes the shapes %s, but its trace does not: %s", shapes, error)
        return
    if objection := _torch_onnx.disagreement(engine, found, expected.values()):
        raise BadInputError(
            f"shapes: the module does not treat {shapes} as it does the example: {objection}. "
            'Narrow the ranges, or use torch.compile(module, backend="tenon")'
        )


def build(module: Any, example_inputs: Any, options: Mapping[str, Any]) -> Engine:
    if example_inputs is None:
        raise BadInputError("a PyTorch module needs example_inputs")
    flat, shapes = _Flat(module, example_inputs), options["shapes"] or {}
    axes = {name: _torch_shapes.dynamic_axes(name, x, shapes.get(name)) for name, x in flat.inputs.items()}
    with torch.no_grad():
        program = _export(flat, axes)
        doubtful = _torch_shapes.doubtful_shapes(program.exported_program, axes, flat.inputs)
        expected = flat.call(flat.inputs.values())
        _torch_onnx.rename(program.model, list(expected), _PREFIX)
        engine = _torch_onnx.build(program.model, {}, **options)
        try:
            found = _run(engine, flat.inputs)
        except BadInputError as error:
            raise BadInputError(f"example_inputs: {error}") from None
        # A module that draws random numbers never agrees, so this is no error.
        if objection := _torch_onnx.disagreement(engine, found, expected.values()):
            _LOG.warning("on the example inputs, %s", objection)
        else:
            for each in doubtful:
                _check_at(each, flat, engine)
    return engine
