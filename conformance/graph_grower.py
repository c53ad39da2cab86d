"""Grows a valid ONNX graph node by node, knowing each tensor's values at three shapes.

ONNX Runtime evaluates each node as it is proposed, so no shape rule is written here. It also evaluates it on
values that carry more than rounding's error. A node that magnifies this, as a near tie does, is turned down,
since two right engines could disagree on it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import peer

T = TypeVar("T")

CASES = 3
NOISES = (0.0, 1e-6, -1e-6)
MOST_DRIFT = 5e-5
MOST_ELEMENTS = 4000
MOST_AXES = 6
LARGEST_VALUE = 1e4
EXACT_ZEROS = {"Relu", "Clip", "Max", "Min", "Where", "Pad", "Trilu", "Mul", "Cast", "Concat"}


class UnsuitableError(Exception):
    """The proposed node is invalid, or no fair test."""


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    values: list[NDArray[Any]]  # For each of NOISES, each case.

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values[0].dtype

    @property
    def rank(self) -> int:
        return self.values[0].ndim

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [value.shape for value in self.values[:CASES]]

    def least(self, axis: int) -> int:
        return min(shape[axis] for shape in self.shapes)

    def fixed(self, axis: int) -> int:
        if len({shape[axis] for shape in self.shapes}) > 1 or self.least(axis) == 0:
            raise UnsuitableError
        return self.least(axis)

    def port(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, shape or [None] * self.rank)


@dataclass(frozen=True)
class Moved:
    """An attribute that has been the next input since an opset."""

    value: Any
    since: int


def shaken(values: NDArray[Any], noise: float, keeps_zeros: bool) -> NDArray[Any]:
    if values.dtype.kind != "f" or values.size == 0 or noise == 0 or not np.isfinite(values).all():
        return values
    direction = np.sin(np.arange(values.size) * 2.4 + 1).reshape(values.shape)
    amount = np.abs(values) + ((values != 0) | (not keeps_zeros)) * np.abs(values).max() / 8
    # What is smaller than the noise may be the residue of a sum that cancels exactly in another order.
    cancels = np.abs(values) < -noise * amount
    return np.where(cancels & (values != 0), 0, values + noise * direction * amount).astype(values.dtype)


def is_fair(values: list[NDArray[Any]]) -> bool:
    for position, value in enumerate(values):
        exact = values[position % CASES]
        if value.shape != exact.shape or value.ndim != values[0].ndim or value.ndim > MOST_AXES:
            return False
        if value.size > MOST_ELEMENTS or not np.all(np.abs(value.astype(np.float64)) <= LARGEST_VALUE):
            return False
        if peer.error(value, exact) > (MOST_DRIFT if value.dtype.kind == "f" else 0):
            return False
    return any(value.size for value in values)


class Grower:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.opset = self.choose([7, 9, 10, 11, 12, *range(13, 24), 17, 18, 20, 21])
        self.sizes = {name: self.random.permutation(9)[:CASES] + 1 for name in "nhw"}
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[Tensor] = []
        self.inputs: list[Tensor] = []
        self._ports: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}

    def choose(self, options: Sequence[T]) -> T:
        if not options:
            raise UnsuitableError
        return options[int(self.random.integers(len(options)))]

    def between(self, low: int, high: int) -> int:
        return self.choose(range(low, high + 1))

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def axis(self, x: Tensor) -> int:
        return self.between(-x.rank if self.opset >= 11 else 0, x.rank - 1)

    def axes(self, rank: int) -> list[int]:
        chosen = self.random.permutation(rank)[: self.between(1, rank)].tolist()
        return [axis - rank * self.between(0, int(self.opset >= 11)) for axis in chosen]

    def values(self, *shape: int, dtype: Any = np.float32) -> NDArray[Any]:
        normal = self.random.standard_normal(shape)
        kind = np.dtype(dtype).kind
        return np.asarray(
            normal > 0 if kind == "b" else normal if kind == "f" else np.rint(normal * 6)
        ).astype(dtype)

    def add_input(self, shape: Sequence[int | str], dtype: Any) -> None:
        cases = [[self.sizes[s][case] if isinstance(s, str) else s for s in shape] for case in range(CASES)]
        x = Tensor(f"x{len(self.inputs)}", [self.values(*case, dtype=dtype) for case in cases] * len(NOISES))
        self.inputs.append(x)
        self.tensors.append(x)
        self._ports.append(x.port(shape))

    def pick(self, kinds: str = "f", least_rank: int = 0, suits: Callable[[Tensor], bool] = bool) -> Tensor:
        """Mostly a recent tensor, which makes graphs deep."""
        options = [x for x in self.tensors if x.dtype.kind in kinds and x.rank >= least_rank and suits(x)]
        return self.choose(options[-self.choose([1, 2, 4, len(options)]) :])

    def op(self, op: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.op_with_outputs(op, 1, *operands, **attributes)[0]

    def op_with_outputs(
        self, op: str, count: int, *operands: Any, captures: Sequence[Tensor] = (), **attributes: Any
    ) -> list[Tensor]:
        """An operand is a tensor, None, or a constant."""
        given = list(operands)
        for name, value in list(attributes.items()):
            if isinstance(value, Moved) and self.opset >= value.since:
                given.append(attributes.pop(name).value)
            elif isinstance(value, Moved):
                attributes[name] = value.value
        name = f"{op}{len(self.nodes)}"
        outputs = [f"{name}_{position}" for position in range(count)]
        node = helper.make_node(op, [self._name(each) for each in given], outputs, name, **attributes)
        reads = list(dict.fromkeys([*captures, *(each for each in given if isinstance(each, Tensor))]))
        results = [Tensor(*each) for each in zip(outputs, self._evaluate(node, reads), strict=True)]
        if not all(is_fair(result.values) for result in results):
            raise UnsuitableError
        self.nodes.append(node)
        self.tensors += results
        return results

    def model(self) -> onnx.ModelProto:
        """Its outputs are the tensors that nothing reads, and now and then another."""
        read = {name for node in self.nodes for name in node.input}
        made = self.tensors[len(self.inputs) :]
        outputs = [x.port() for x in made if x.name not in read or self.random.random() < 0.05]
        return self._model(self.nodes, self._ports, outputs)

    def feeds(self) -> list[dict[str, NDArray[Any]]]:
        return [{x.name: x.values[case] for x in self.inputs} for case in range(CASES)]

    def _name(self, operand: Any) -> str:
        if operand is None or isinstance(operand, Tensor):
            return operand.name if operand else ""
        array = np.asarray(operand)
        if array.dtype == np.float64 and not isinstance(operand, np.ndarray):
            array = array.astype(np.float32)
        name = f"c{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return name

    def _model(self, nodes: list[onnx.NodeProto], inputs: list[Any], outputs: list[Any]) -> onnx.ModelProto:
        used = dict.fromkeys(name for node in nodes for name in node.input if name in self._constants)
        graph = helper.make_graph(nodes, "grown", inputs, outputs, [self._constants[name] for name in used])
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def _evaluate(self, node: onnx.NodeProto, reads: list[Tensor]) -> list[list[NDArray[Any]]]:
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = self._model([node], [x.port() for x in reads], outputs)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)
            runs = [
                session.run(None, {x.name: x.values[run] for x in reads})
                for run in range(CASES * len(NOISES))
            ]
        except Exception as error:  # Its errors have no common base.
            raise UnsuitableError from error

        def carried(result: NDArray[Any], run: int) -> NDArray[Any]:
            """Values that were only moved have gained no error."""
            is_moved = result.dtype.kind != "f" or (reads and np.isin(result, reads[0].values[run]).all())
            return result if is_moved else shaken(result, NOISES[run // CASES], node.op_type in EXACT_ZEROS)

        return [[carried(x, run) for run, x in enumerate(results)] for results in zip(*runs, strict=True)]
