"""From PyTorch's operators to an engine, by way of PyTorch's own ONNX translations.

torch.onnx.export would trace a graph of torch.compile twice more, outside the guards that protect it. So this
file calls the exporter's stages, which are private, and is the only one that does.
"""

import copy
import functools
import operator
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch.export._trace import _ignore_backend_decomps
from torch.export.exported_program import (
    _override_composite_implicit_decomp,
    _split_decomp_table_to_cia_and_python_decomp,
)
from torch.onnx._internal.exporter import _core, _decomp, _fx_passes, _ir_passes, _registration

from tenon import _torch_attention, engine
from tenon._torch_weights import numpy_copy_of
from tenon.errors import BadInputError, UnavailableError

try:
    from onnxscript import ir, opset18
except ImportError as error:
    raise UnavailableError(f"PyTorch models need the extra tenon-rt[torch]: {error}") from None

Model: TypeAlias = Any
OPSET = 20  # The first with Gelu.


def _floor_divide(dividend: Any, divisor: Any) -> Any:
    """The exporter's own rounds toward zero, and so gets -(-n // 4) wrong."""
    return opset18.Div(opset18.Sub(dividend, opset18.Mod(dividend, divisor)), divisor)


CORRECTIONS = {operator.floordiv: _floor_divide}


@functools.cache
def _registry() -> Any:
    registry = _registration.ONNXRegistry.from_torchlib(OPSET)
    for target, translation in CORRECTIONS.items():
        registry.register_op(target, translation)
    return registry


def has_translation(target: Any) -> bool:
    return any(not each.is_complex for each in _registry().get_decomps(target))


@contextmanager
def exporters_operators() -> Iterator[dict[Any, Any]]:
    """Gives the decompositions to trace with. Meanwhile linear, attention and their like stay whole.

    Otherwise they would turn into whatever kernels PyTorch prefers on this device.
    """
    translated = set(_decomp.get_onnx_implemented_overloads(_registry()))
    composite, others = _split_decomp_table_to_cia_and_python_decomp(
        _decomp.create_onnx_friendly_decomposition_table(translated)
    )
    # In pieces, an operator would draw other numbers from the same seed.
    others = {op: rule for op, rule in others.items() if torch.Tag.nondeterministic_seeded not in op.tags}
    others.pop(torch.ops.aten.lift_fresh.default, None)  # By it, tracing learns of a constant.
    with _ignore_backend_decomps(), _override_composite_implicit_decomp(composite):
        yield others | _torch_attention.DECOMPOSITIONS


def translate(module: Any) -> Model:
    """Takes a functional graph of operators that have translations. Every placeholder becomes an input."""
    promoted = torch.fx.GraphModule(module, copy.deepcopy(module.graph))
    _fx_passes.insert_type_promotion_nodes(promoted)
    for node in promoted.graph.nodes:
        node.meta.setdefault("nn_module_stack", {})  # Or the exporter warns.
    model = ir.Model(ir.Graph([], [], nodes=[], name="graph"), ir_version=10)
    _core._translate_fx_graph(
        promoted.graph,
        model,
        graph_like=model.graph,
        owned_graphs={},
        lower="at_conversion",
        registry=_registry(),
    )
    _ir_passes.add_opset_imports(model)
    return model


def rename(model: Model, outputs: Sequence[str], weights_prefix: str) -> None:
    """Names the outputs, and takes a prefix off the names of the weights. Other values give way."""
    graph = model.graph
    weights = {value.name.removeprefix(weights_prefix): value for value in graph.initializers.values()}
    taken = {*outputs, *weights, *(value.name for value in graph.inputs)}
    for node in graph:
        for value in node.outputs:
            while value.name in taken:
                value.name += "_"
    for name, value in weights.items():
        if name not in outputs and all(name != port.name for port in graph.inputs):
            value.name = name
    # One value may be several outputs, or an input as well.
    for position, name in enumerate(outputs):
        graph.append(
            identity := ir.node("Identity", [graph.outputs[position]], outputs=[ir.Value(name=name)])
        )
        graph.outputs[position] = identity.outputs[0]


def trivial_model() -> Model:
    return ir.from_onnx_text(
        f'<ir_version: 10, opset_import: ["": {OPSET}]> g (float x) => (float y) {{ y = Neg(x) }}'
    )


def build(model: Model, weights: Mapping[str, Any], /, **options: Any) -> engine.Engine:
    """The inputs that `weights` names become constants."""
    model = model.clone()
    # Translations spell out results that nobody reads, some of them with the wrong types.
    for node in reversed(model.graph):
        if not any(value.uses() or value.is_graph_output() for value in node.outputs):
            model.graph.remove(node, safe=True)
    for value in model.graph.inputs:
        if value.name in weights:
            value.const_value = ir.tensor(numpy_copy_of(weights[value.name]), name=value.name)
            model.graph.register_initializer(value)
    # In one piece, a model may have at most 2 GB.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        ir.save(model, path, external_data="weights")
        try:
            return engine.build(path, **options)
        except BadInputError as error:
            raise BadInputError(str(error).removeprefix(f"{path}: ")) from None


def reason_of(error: BaseException) -> str:
    """The exporter wraps a failure several times, in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


def disagreement(built: engine.Engine, found: Mapping[str, Any], expected: Any) -> str | None:
    """A build checks an engine against the translated model. This checks the translation."""
    # Both sides round, and a wrong translation is not subtle.
    limit = max([1e-3, *(2 * check.tolerance for check in built.describe().checks)])
    if len(found) != len(expected):
        return f"there are {len(found)} outputs, and in PyTorch {len(expected)}"
    for (name, ours), theirs in zip(found.items(), expected, strict=True):
        if ours.shape != theirs.shape:
            return f"'{name}' has the shape {list(ours.shape)}, and in PyTorch {list(theirs.shape)}"
        if not (error := _error(ours.cpu(), theirs.cpu())) <= limit:
            return f"'{name}' differs from PyTorch's by {error:.2g}, where {limit:.2g} is allowed"
    return None


def _error(ours: Any, theirs: Any) -> float:
    """The relative L2 error; of integers, the share that differ."""
    if ours.numel() == 0:
        return 0.0
    if not theirs.is_floating_point():
        return float((ours != theirs).double().mean())
    ours, theirs = ours.double(), theirs.double()
    agrees = (ours == theirs) | (ours.isnan() & theirs.isnan())
    scale = max(float(theirs.nan_to_num(0, 0, 0).norm()), 0.01 * ours.numel() ** 0.5)
    return float((ours - theirs).masked_fill(agrees, 0).norm()) / float(scale)
