"""Operators that scan, sort, scatter, sift and recur, against ONNX Runtime or ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import peer
import tenon
from graphs import Graph

SIZES = [{"n": 2, "t": 7}, {"n": 1, "t": 1}, {"n": 5, "t": 12}]


@pytest.fixture
def build(tmp_path, device):
    def run(g, *outputs):
        path = g.save(tmp_path / "model.onnx", *outputs)
        return tenon.build(path, device=device, precision="fp32", effort=0, strict=True), path

    return run


@pytest.fixture
def check(build):
    """Builds one engine, and compares it at each of the sizes. `feed` replaces some random inputs."""

    def run(g, *outputs, sizes=SIZES, feed=lambda **sizes: {}, most=1e-5):
        engine, path = build(g, *outputs)
        for each in sizes:
            inputs = g.sample(**each) | feed(**each)
            peer.assert_matches(engine.run(inputs), path, inputs, most)
        return engine

    return run


def assert_matches_reference(engine, path, inputs):
    expected = ReferenceEvaluator(str(path)).run(None, inputs)
    for actual, wanted in zip(engine.run(inputs).values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-6, strict=True)


def test_cumulative_sums(check):
    g = Graph()
    x, whole = g.input("n", "t", 3), g.input("t", 2, dtype="int64")
    check(
        g,
        *(g.CumSum(x, axis, exclusive=axis % 2, reverse=axis // 2) for axis in (0, 1, 2)),
        g.CumSum(whole, -2, exclusive=1, reverse=1),
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_top_k(check, dtype):
    g = Graph()
    x = g.input("n", 40, "t", dtype=dtype)
    check(g, *g.TopK(x, [7], axis=1, outputs=2), *g.TopK(x, [1], largest=0, outputs=2))


def test_top_k_refuses_a_k_beyond_its_axis(build):
    g = Graph()
    x, k = g.input("n"), g.input(1, dtype="int64")
    engine, _ = build(g, *g.TopK(x, k, outputs=2))
    with pytest.raises(tenon.BadInputError, match=r"topk0.*no greater than its axis"):
        engine.run({x: g.values(3), k: np.array([4])})


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
def test_scatters_with_repeated_indices(build, reduction):
    g = Graph(18)
    x, places, tuples = (
        g.input("n", 4, 3),
        g.input("n", "t", 2, dtype="int64"),
        g.input("t", 2, dtype="int64"),
    )
    elements = g.ScatterElements(x, places, g.input("n", "t", 2), axis=1, reduction=reduction)
    engine, path = build(g, elements, g.ScatterND(x, tuples, g.input("t", 3), reduction=reduction))
    for sizes in SIZES:
        inputs = g.sample(**sizes)
        inputs[places] = inputs[places] % 8 - 4
        inputs[tuples] %= [sizes["n"], 4]
        assert_matches_reference(engine, path, inputs)


@pytest.mark.parametrize("index", [[0, 4], [1, 0], [0, -5]])
def test_a_scatter_checks_each_coordinate(build, index):
    g = Graph()
    x, tuples = g.input(1, 4), g.input(1, 2, dtype="int64")
    engine, _ = build(g, g.ScatterND(x, tuples, g.values(1)))
    with pytest.raises(tenon.BadInputError, match="scatternd0"):
        engine.run({x: g.values(1, 4), tuples: np.array([index])})


@pytest.mark.parametrize("columns", [[1, 2], [4], [3, 0]])
def test_a_scatter_with_constant_indices_fuses(check, columns):
    g = Graph()
    tuples = np.array([[[row, column] for column in columns] for row in range(3)])
    y = g.ScatterND(g.input(3, 5, "t"), tuples, g.input(3, len(columns), "t"))
    assert len(check(g, g.Relu(y)).describe().steps) == 1


def test_tensor_scatter_refuses_to_write_past_the_end(build):
    g = Graph(24)
    starts = g.input(2, dtype="int64")
    engine, path = build(g, g.TensorScatter(g.input(2, 3, 6, 2), g.input(2, 3, "t", 2), starts))
    for steps in (0, 2):
        assert_matches_reference(engine, path, g.sample(t=steps) | {starts: np.array([4, 1])})
    for start in (5, -1):
        with pytest.raises(tenon.BadInputError, match="tensorscatter0"):
            engine.run(g.sample(t=2) | {starts: np.array([start, 1])})


def test_col2im_and_max_unpool(check):
    g = Graph(18)
    image = g.Col2Im(
        g.input("n", 12, 12), [7, 5], [3, 2], strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 0]
    )
    indices = g.random.permutation(48)[:12].reshape(1, 2, 2, 3)
    check(g, image, g.MaxUnpool(g.input(1, 2, 2, 3), indices, kernel_shape=[2, 2], strides=[2, 2]))


def test_non_zero_and_compress(check):
    g = Graph()
    x = g.input("n", 3, "t")
    check(
        g,
        g.NonZero(g.Relu(x)),
        g.NonZero(g.Greater(x, 99.0)),
        g.Compress(x, g.Greater(g.input("t"), 0.0), axis=-1),
        g.Compress(x, g.Greater(g.input(3), 0.0)),
    )


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("shape", [("t", 2), ("t", "n")])
def test_unique(check, is_sorted, shape):
    g = Graph()
    x = g.Sign(g.input(*shape))
    rows = g.Unique(x, axis=0, sorted=is_sorted, outputs=4)
    check(g, *rows, *g.Unique(g.Round(g.input("n", "t")), sorted=is_sorted, outputs=4))


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("score", [None, 0.3, 99.0])
def test_non_max_suppression(check, centered, score):
    g = Graph()
    boxes, scores = g.Abs(g.input("n", "t", 4)), g.input("n", 3, "t")
    kept = g.NonMaxSuppression(boxes, scores, [9], [0.2], score and [score], center_point_box=centered)
    check(g, kept, sizes=[*SIZES, {"n": 2, "t": 300}])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"direction": "reverse", "activations": ["Softsign"], "clip": 1.0}),
        ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Elu"], "activation_alpha": [0.5]}),
        ("GRU", {"direction": "bidirectional", "clip": 0.8}),
        ("GRU", {"direction": "bidirectional", "linear_before_reset": 1}),
        ("LSTM", {"direction": "bidirectional", "clip": 0.6}),
        ("LSTM", {"direction": "reverse", "input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 1.5],
                "activation_beta": [0.4, 0.7],
            },
        ),
    ],
)
def test_recurrences(check, op, attributes):
    g = Graph()
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    width = 5 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    lengths = g.input("n", dtype="int32")
    weights = [g.values(directions, *shape) / 3 for shape in [(width, 4), (width, 5), (2 * width,)]]
    states = [g.input(directions, "n", 5) for _ in range(2 if op == "LSTM" else 1)]
    peepholes = [g.values(directions, 15)] if op == "LSTM" else []
    outputs = getattr(g, op)(
        g.input("t", "n", 4), *weights, lengths, *states, *peepholes,
        hidden_size=5, outputs=1 + len(states), **attributes,
    )  # fmt: skip
    engine = check(g, *outputs, feed=lambda n, t: {lengths: np.int32([t, 3, 0, 1, 8][:n])})
    for length in (-1, 4):
        with pytest.raises(tenon.BadInputError, match=f"{op.lower()}0"):
            engine.run(g.sample(n=1, t=3) | {lengths: np.int32([length])})
