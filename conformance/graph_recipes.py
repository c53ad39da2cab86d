"""Ways to add a few nodes to a random graph. They may propose invalid ones, which the grower turns down."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from graph_grower import Grower, Moved, Tensor, UnsuitableError

ANY = "fiub"
NUMBERS = "fiu"
OPEN_END = np.iinfo(np.int64).max

RECIPES: list[Callable[[Grower], object]] = []


def recipe(weight: int = 1) -> Callable[[Callable[[Grower], object]], None]:
    return lambda function: RECIPES.extend([function] * weight)


def one_of(g: Grower, names: str) -> str:
    return g.choose(names.split())


def partner(g: Grower, x: Tensor, dtype: Any = None) -> Any:
    """A tensor or a constant that broadcasts with x."""
    dtype = dtype or x.dtype

    def broadcasts(y: Tensor) -> bool:
        pairs = (zip(a[::-1], b[::-1], strict=False) for a, b in zip(x.shapes, y.shapes, strict=True))
        return (
            y is not x and y.dtype == dtype and all(p == q or 1 in (p, q) for pair in pairs for p, q in pair)
        )

    if g.between(0, 3) and any(map(broadcasts, g.tensors)):
        return g.pick(ANY, suits=broadcasts)
    sizes = [
        same[0] if len(set(same)) == 1 and g.between(0, 1) else 1 for same in zip(*x.shapes, strict=True)
    ]
    return g.values(*sizes[g.between(0, x.rank) :], dtype=dtype)


def size_of(g: Grower, x: Tensor, axis: int) -> Tensor:
    return g.op("Gather", g.op("Shape", x), [axis % x.rank])


def indices_into(g: Grower, x: Tensor, axis: int, *shape: int) -> Any:
    return np.reshape(
        g.several(int(np.prod(shape)), -x.least(axis) * (g.opset >= 11), x.least(axis) - 1), shape
    )


@recipe(6)
def unary(g: Grower) -> None:
    names = """Abs Asinh Atan Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity
        IsInf IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
        Softsign Tan Tanh ThresholdedRelu"""
    g.op(one_of(g, names), g.pick())


@recipe()
def unary_on_its_domain(g: Grower) -> None:
    x = g.pick()
    if g.between(0, 1):
        g.op(one_of(g, "Log Sqrt Acosh"), g.op("Add", g.op("Abs", x), 1.5))
    else:
        g.op(one_of(g, "Asin Acos Atanh"), g.op("Softsign", x))


@recipe(8)
def binary(g: Grower) -> None:
    x = g.pick(ANY)
    names = {
        "f": "Add Add Sub Mul Mul Div Max Min Mean Sum PRelu Less Greater LessOrEqual GreaterOrEqual",
        "b": "And Or Xor Equal",
    }.get(x.dtype.kind, "Add Sub Mul Max Min Equal Less Greater BitwiseAnd BitwiseOr BitwiseXor")
    operands = [x, partner(g, x)]
    g.op(one_of(g, names), *operands[:: g.choose([1, -1])])


@recipe(2)
def with_a_constant(g: Grower) -> None:
    x = g.pick(NUMBERS)
    low, high, divisor = (np.array(value).astype(x.dtype) for value in (0, 2, g.choose([-3, 2, 5])))
    options: list[Callable[[], Tensor]] = [
        lambda: g.op(
            "Clip",
            x,
            min=Moved(low if g.opset >= 11 else 0.0, 11),
            max=Moved(high if g.opset >= 11 else 2.0, 11),
        ),
        lambda: g.op("Mod", x, divisor, fmod=g.between(0, 1) if x.dtype.kind != "f" else 1),
        lambda: g.op("Div", x, divisor),
        lambda: g.op("Pow", x, np.array(g.between(0, 4), x.dtype)),
        lambda: g.op("BitShift", x, high, direction=one_of(g, "LEFT RIGHT")),
        lambda: g.op("BitwiseNot", x),
    ]
    g.choose(options)()


@recipe(2)
def selection(g: Grower) -> None:
    x = g.pick(NUMBERS)
    condition = g.op("Greater", x, partner(g, x))
    g.op("Where", g.op("Not", condition) if g.between(0, 1) else condition, x, partner(g, x))


@recipe(2)
def cast(g: Grower) -> None:
    x = g.pick(ANY)
    if g.between(0, 3):
        g.op("Cast", x, to=getattr(TensorProto, one_of(g, "FLOAT FLOAT FLOAT DOUBLE INT64 INT32 BOOL")))
    else:
        g.op("CastLike", x, g.pick("fi"))


@recipe(4)
def reduction(g: Grower) -> None:
    x = g.pick(NUMBERS, 1)
    kinds = (
        "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare" if x.dtype.kind == "f" else "Sum Max Min L1"
    )
    op = "Reduce" + one_of(g, kinds)
    if op == "ReduceMean" and any(0 in shape for shape in x.shapes):
        raise UnsuitableError  # The specification leaves the mean of nothing undefined.
    g.op(op, x, axes=Moved(g.axes(x.rank), 13 if op == "ReduceSum" else 18), keepdims=g.between(0, 1))


@recipe(3)
def along_an_axis(g: Grower) -> None:
    x = g.pick(NUMBERS, 1)
    axis, flag = g.axis(x), g.between(0, 1)
    options: list[Callable[[], object]] = [
        lambda: g.op(one_of(g, "Softmax Softmax LogSoftmax Hardmax LpNormalization"), x, axis=axis),
        lambda: g.op(one_of(g, "ArgMax ArgMin"), x, axis=axis, keepdims=flag),
        lambda: g.op("CumSum", x, np.array(axis), exclusive=flag, reverse=g.between(0, 1)),
        lambda: g.op_with_outputs("TopK", 2, x, [g.between(1, x.least(axis))], axis=axis, largest=flag),
    ]
    g.choose(options)()


@recipe(2)
def normalization(g: Grower) -> None:
    x = g.pick("f", 2)
    op = one_of(g, "Layer RMS Batch Instance Group MeanVariance") + "Normalization"
    if op[0] == "I" and any(np.prod(shape[2:]) < 2 for shape in x.shapes):
        raise UnsuitableError  # There, ONNX Runtime's result is mostly its own rounding.
    scale, bias = g.values(2, x.fixed(-1 if op[0] in "LR" else 1), dtype=x.dtype)
    options: dict[str, Callable[[], Tensor]] = {
        "R": lambda: g.op(op, x, scale),
        "B": lambda: g.op(op, x, scale, bias, bias / 2, scale * scale + 0.5),
        "G": lambda: g.op(op, x, scale, bias, num_groups=g.between(1, 2)),
        "M": lambda: g.op(op, x, axes=list(range(1, x.rank))),
    }
    options.get(op[0], lambda: g.op(op, x, scale, bias))()


@recipe(6)
def rearrangement(g: Grower) -> None:
    x = g.pick(ANY, 1)
    ones = [axis for axis in range(x.rank) if all(shape[axis] == 1 for shape in x.shapes)]
    options: list[Callable[[], Tensor]] = [
        lambda: g.op("Transpose", x, perm=g.random.permutation(x.rank).tolist()),
        lambda: g.op("Flatten", x, axis=g.axis(x)),
        lambda: g.op("Unsqueeze", x, axes=Moved([g.between(0, x.rank)], 13)),
        lambda: g.op("Squeeze", x, axes=Moved([g.choose(ones)], 13)),
        lambda: g.op(
            "Reshape", x, [0] * g.between(0, x.rank - 1) + g.choose([[-1], [2, -1], [-1, 3], [1, -1]])
        ),
        lambda: g.op("Reshape", x, g.op("Concat", [-1], size_of(g, x, g.axis(x)), axis=0)),
        lambda: g.op("Tile", x, g.several(x.rank, 1, 2)),
        lambda: g.op("Expand", x, g.op("Shape", g.pick(ANY, 1))),
        lambda: g.op("DepthToSpace", x, blocksize=2, **({"mode": "CRD"} if g.between(0, 1) else {})),
        lambda: g.op("SpaceToDepth", g.op("Tile", x, [1, 1, 2, 2]), blocksize=2),
        lambda: g.op("Trilu", x, np.array(g.between(-2, 2)), upper=g.between(0, 1)),
    ]
    g.choose(options)()


@recipe(3)
def slicing(g: Grower) -> None:
    x = g.pick(ANY, 1)
    axes = g.axes(x.rank)[:2]
    steps = [g.choose([1, 1, 2, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    starts = [g.choose([0, 1, -3] if step > 0 else [-1, 3, OPEN_END]) for step in steps]
    ends = [g.choose([OPEN_END, -1, 4] if step > 0 else [-OPEN_END, 0, -5]) for step in steps]
    if g.opset < 10:
        g.op("Slice", x, starts=starts, ends=ends, axes=axes)
    else:
        other = g.pick(ANY, 1)
        from_shape = len(axes) == 1 and g.between(0, 1)
        g.op("Slice", x, starts, size_of(g, other, g.axis(other)) if from_shape else ends, axes, steps)


@recipe(3)
def joining(g: Grower) -> None:
    x = g.pick(ANY, 1)
    axis = g.axis(x)

    def beside(y: Tensor) -> list[list[int]]:
        return [np.delete(shape, axis).tolist() for shape in y.shapes]

    def joins(y: Tensor) -> bool:
        return (y.dtype, y.rank) == (x.dtype, x.rank) and beside(y) == beside(x)

    g.op("Concat", x, *(g.pick(ANY, suits=joins) for _ in range(g.between(1, 2))), axis=axis)


@recipe()
def splitting(g: Grower) -> None:
    x = g.pick(ANY, 1)
    axis = g.axis(x)
    if g.opset >= 18:
        g.op_with_outputs("Split", 2, x, axis=axis, num_outputs=2)
    else:
        g.op_with_outputs("Split", 2, x, axis=axis, split=Moved([1, x.fixed(axis) - 1], 13))


@recipe(2)
def padding(g: Grower) -> None:
    x = g.pick(NUMBERS, 1, suits=lambda x: all(0 not in shape for shape in x.shapes))
    mode = one_of(g, "constant constant reflect edge" + " wrap" * (g.opset >= 19))
    least = -1 if mode == "constant" else 0
    pads = [g.between(least, min(2, x.least(axis) - 1)) * g.between(0, 1) for axis in list(range(x.rank)) * 2]
    g.op("Pad", x, pads=Moved(pads, 11), mode=mode)


@recipe(4)
def indexing(g: Grower) -> None:
    x = g.pick(ANY, 1)
    axis = g.axis(x)
    row = [1] * x.rank
    row[axis] = g.between(1, 3)
    updates = g.values(*row, dtype=x.dtype)
    options: list[Callable[[], Tensor]] = [
        lambda: g.op("Gather", x, indices_into(g, x, axis, *g.several(g.between(0, 2), 1, 3)), axis=axis),
        lambda: g.op("Gather", x, g.op("ArgMax", x, axis=axis, keepdims=0), axis=axis),
        lambda: g.op("GatherElements", x, g.op("ArgMin", x, axis=axis), axis=axis),
        lambda: g.op("GatherND", x, indices_into(g, x, 0, 2, 1)),
        lambda: g.op(
            "ScatterElements", x, indices_into(g, x, axis, *row), updates, axis=axis, reduction="add"
        ),
        lambda: g.op("ScatterND", x, [[0]], g.op("Neg", g.op("Gather", x, [x.least(0) - 1]))),
        lambda: g.op("OneHot", g.op("ArgMax", x, axis=axis), 4, [0.0, 1.0], axis=axis),
    ]
    g.choose(options)()


@recipe(2)
def sifting(g: Grower) -> None:
    x = g.pick(ANY, 1)
    options: list[Callable[[], object]] = [
        lambda: g.op("NonZero", x),
        lambda: g.op("Compress", x, g.op("Reshape", g.op("Greater", x, np.zeros((), x.dtype)), [-1])),
        lambda: g.op("Compress", x, g.values(x.least(0), dtype=bool), axis=0),
        lambda: g.op_with_outputs("Unique", g.between(1, 4), x),
    ]
    g.choose(options)()


@recipe(2)
def from_shapes(g: Grower) -> None:
    x = g.pick(ANY, 1)
    half = numpy_helper.from_array(np.array([0.5], np.float32))
    options: list[Callable[[], Tensor]] = [
        lambda: g.op("ConstantOfShape", g.op("Shape", x), value=half),
        lambda: g.op("Range", np.array(0), g.op("Size", x), np.array(g.between(1, 3))),
        lambda: g.op("EyeLike", x, k=g.between(-1, 1)),
        lambda: g.op("Constant", value=numpy_helper.from_array(g.values(*g.several(g.between(0, 2), 1, 4)))),
    ]
    g.choose(options)()


@recipe(4)
def product(g: Grower) -> None:
    x = g.pick("f", 2)
    swapped = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    columns = g.between(1, 20)
    options: list[Callable[[], Tensor]] = [
        lambda: g.op("MatMul", x, g.values(x.fixed(-1), columns, dtype=x.dtype)),
        lambda: g.op("MatMul", x, g.op("Transpose", x, perm=swapped)),
        lambda: g.op("MatMul", x, g.pick("f", 1)),
        lambda: g.op(
            "Gemm", x, g.values(columns, x.fixed(1)), g.values(columns), transB=1, alpha=0.5, beta=2.0
        ),
        lambda: g.op("Einsum", x, x, equation=one_of(g, "...ij,...ik->...jk ...ij,...ij->...j")),
    ]
    g.choose(options)()


def window(g: Grower, x: Tensor) -> dict[str, Any]:
    kernel = g.several(x.rank - 2, 1, 3)
    pads = [g.between(0, size - 1) for size in kernel * 2]
    fits = all(
        size <= x.least(2 + axis) + pads[axis] + pads[axis - len(kernel)] for axis, size in enumerate(kernel)
    )
    padding = {"pads": pads} if fits and g.between(0, 3) else {"auto_pad": one_of(g, "SAME_UPPER SAME_LOWER")}
    strides = [g.between(1, min(size, 2)) for size in kernel]
    return {"kernel_shape": kernel, "strides": strides, **padding}


def image(g: Grower) -> Tensor:
    return g.pick("f", 3, suits=lambda x: x.rank <= 5 and all(0 not in shape for shape in x.shapes))


@recipe(5)
def convolution(g: Grower) -> None:
    x = image(g)
    channels, options = x.fixed(1), window(g, x)
    group = g.choose([each for each in (1, 1, 2, channels) if channels % each == 0])
    filters, kernel = g.between(1, 4), options["kernel_shape"]
    bias = g.choose([None, g.values(filters * group)])
    if g.between(0, 3):
        g.op(
            "Conv", x, g.values(filters * group, channels // group, *kernel) / 2, bias, group=group, **options
        )
    else:
        g.op("ConvTranspose", x, g.values(channels, filters, *kernel) / 2, bias, group=group, **options)


@recipe(3)
def pooling(g: Grower) -> None:
    x = image(g)
    options: list[Callable[[], Tensor]] = [
        lambda: g.op(one_of(g, "MaxPool MaxPool LpPool"), x, **window(g, x)),
        lambda: g.op("AveragePool", x, count_include_pad=g.between(0, 1), **window(g, x)),
        lambda: g.op(one_of(g, "GlobalAveragePool GlobalMaxPool GlobalLpPool"), x),
        lambda: g.op("LRN", x, size=3, alpha=0.1),
    ]
    g.choose(options)()


@recipe(2)
def sampling(g: Grower) -> None:
    x = image(g)
    scales = [1.0, 1.0, *(g.choose([0.5, 1.0, 1.5, 2.0, 3.0]) for _ in range(x.rank - 2))]
    mode = one_of(g, "nearest linear")
    if g.opset < 11:
        g.op("Resize" if g.opset == 10 else "Upsample", x, scales=Moved(scales, 9), mode=mode)
    elif g.opset >= 20 and g.between(0, 1):
        size = g.op("Concat", size_of(g, x, 0), [1, 3, 2], axis=0)
        grid = g.op(
            "AffineGrid",
            g.op("Expand", g.values(2, 3), g.op("Concat", size_of(g, x, 0), [2, 3], axis=0)),
            size,
        )
        g.op("GridSample", x, grid, padding_mode=one_of(g, "zeros border reflection"))
    else:
        how = one_of(g, "half_pixel pytorch_half_pixel asymmetric")
        g.op("Resize", x, np.zeros(0, np.float32), scales, mode=mode, coordinate_transformation_mode=how)


@recipe()
def recurrence(g: Grower) -> None:
    x = g.pick("f", suits=lambda x: x.rank == 3 and all(0 not in shape for shape in x.shapes))
    op, gates = g.choose([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction, count = g.choose([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    weights = [g.values(count, gates * 3, width) / 2 for width in (x.fixed(2), 3)]
    g.op_with_outputs(op, 2, x, *weights, g.values(count, gates * 6), hidden_size=3, direction=direction)


@recipe()
def quantization(g: Grower) -> None:
    if g.opset < 19:
        raise UnsuitableError  # The reference evaluator lacks the older versions.
    zero = np.array(g.between(0, 9), g.choose([np.int8, np.uint8]))
    g.op("DequantizeLinear", g.op("QuantizeLinear", g.pick(), 0.11, zero), 0.11, zero)


@recipe(2)
def control_flow(g: Grower) -> None:
    x = g.pick("f", 1)
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)

    def body(inputs: Mapping[str, int], *nodes: tuple[str, list[str], dict[str, Any]]) -> Any:
        """Each node's result is an output."""
        prefix = f"body{g.between(0, 10**9)}_"
        local = {name: prefix + name for name in inputs}
        made = [
            helper.make_node(
                op, [local.get(name, name) for name in reads], [f"{prefix}{position}"], **attributes
            )
            for position, (op, reads, attributes) in enumerate(nodes)
        ]
        ports = [
            helper.make_tensor_value_info(local[name], type, None if type == kind else [])
            for name, type in inputs.items()
        ]
        return helper.make_graph(
            made, prefix, ports, [helper.make_empty_tensor_value_info(each.output[0]) for each in made]
        )

    def choose_a_branch() -> object:
        condition = g.op("Greater", g.op("ReduceSum", x, keepdims=0), np.zeros((), x.dtype))
        longer = body({}, ("Concat", [x.name] * 2, {"axis": g.axis(x)}))
        return g.op(
            "If", condition, captures=[x], then_branch=longer, else_branch=body({}, ("Neg", [x.name], {}))
        )

    def repeat() -> object:
        step = g.choose([("Add", ["state", x.name], {}), ("Concat", ["state", x.name], {"axis": 0})])
        ports = {"trip": TensorProto.INT64, "go": TensorProto.BOOL, "state": kind}
        trips = g.op("Reshape", size_of(g, g.pick(ANY, 1), 0), np.zeros(0, np.int64))
        return g.op("Loop", trips, np.array(True), x, body=body(ports, ("Identity", ["go"], {}), step))

    def scan() -> object:
        walk = body(
            {"state": kind, "item": kind}, ("Max", ["state", "item"], {}), ("Sub", ["state", "item"], {})
        )
        return g.op_with_outputs("Scan", 2, g.op("Gather", x, np.array(0)), x, body=walk, num_scan_inputs=1)

    g.choose([choose_a_branch, repeat, scan])()
