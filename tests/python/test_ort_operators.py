"""ONNX Runtime's own operators, against its kernels, or their definitions where it has none for the CPU."""

from functools import partial

import numpy as np
import pytest

import peer
import tenon
from graphs import Graph

SIZES = [{"n": 2, "s": 5, "p": 3, "t": 8}, {"n": 3, "s": 2, "p": 4, "t": 6}]


class OrtGraph(Graph):
    def ort(self, op, *inputs, **attributes):
        return getattr(self, op)(*inputs, domain="com.microsoft", **attributes)


@pytest.fixture
def g():
    return OrtGraph(21)


@pytest.fixture
def compare(g, tmp_path, device):
    """Yields Tenon's and the peer's value of each output. The peer computes `spelled_out` if given."""

    def run(outputs, spelled_out=None, feed=lambda sizes: {}):
        path = g.save(tmp_path / "model.onnx", *outputs)
        engine = tenon.build(path, device=device, precision="fp32", effort=0, strict=True)
        if spelled_out:
            g.nodes = [node for node in g.nodes if not node.domain]
            g.save(path, *spelled_out)
        for sizes in SIZES:
            inputs = g.sample(**sizes) | feed(sizes)
            pairs = zip(engine.run(inputs).items(), peer.run(path, inputs).values(), strict=True)
            for (name, found), expected in pairs:
                assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
                yield name, found, expected

    return run


@pytest.fixture
def check(compare):
    def run(*outputs, **options):
        for name, found, expected in compare(outputs, **options):
            assert peer.error(found, expected) <= 1e-5, name

    return run


def test_gelus(g, check):
    x, bias = g.input("n", "s", 6), g.values(6)
    check(
        g.ort("Gelu", x),
        g.ort("BiasGelu", x, bias),
        g.ort("FastGelu", x),
        g.ort("FastGelu", x, bias),
        g.ort("QuickGelu", x),
        g.ort("QuickGelu", x, alpha=1.0),
    )


def test_fused_products(g, check):
    image, residual = g.input("n", 4, "s", 6), g.input("n", 6, "s", 6)
    conv = partial(g.ort, "FusedConv", image, g.values(6, 2, 3, 3), g.values(6), group=2, pads=[1] * 4)
    gemm = partial(g.ort, "FusedGemm", g.input("n", 4), g.values(3, 4), g.values(3), transB=1, alpha=0.5)
    check(
        conv(residual, activation="Relu"),
        conv(activation="Clip", activation_params=[-1.0, 2.0]),
        conv(activation="HardSigmoid", activation_params=[0.1, 0.4]),
        conv(activation="LeakyRelu", activation_params=[0.3]),
        gemm(activation="LeakyRelu", activation_alpha=0.2),
        gemm(activation="Tanh"),
        g.ort("FusedMatMul", image, image, transB=1, alpha=0.25),
        g.ort("FusedMatMul", image, image, transA=1, transBatchA=1, transBatchB=1),
    )


def test_layer_norms(g, check):
    x, skip = g.input("n", "s", 8), g.input("n", "s", 8)
    gamma, beta, bias = g.values(3, 8)
    full = g.ort("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=4)
    simple = g.ort("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, epsilon=0.1, outputs=4)
    check(
        *full[::3],
        *simple[::3],
        g.ort("SkipLayerNormalization", x, g.input(1, "s", 8), gamma, epsilon=0.1),
        *g.SimplifiedLayerNormalization(x, gamma, epsilon=0.1, outputs=2),
    )


def test_embeddings(g, check):
    ids, segments, mask, positions = (g.input("n", "s", dtype="int32") for _ in range(4))
    words, places, kinds, gamma, beta = g.values(9, 8), g.values(64, 8), g.values(2, 8), *g.values(2, 8)

    def feed(sizes):
        draw = partial(g.random.integers, size=(sizes["n"], sizes["s"]), dtype=np.int32)
        return {ids: draw(9), segments: draw(2), mask: np.sort(draw(2))[:, ::-1].copy(), positions: draw(64)}

    embed = partial(g.ort, "EmbedLayerNormalization")
    check(
        *embed(ids, segments, words, places, kinds, gamma, beta, mask, outputs=3),
        *embed(ids, None, words, places, None, gamma, beta, None, positions, outputs=2),
        feed=feed,
    )


def test_diffusion_operators(g, check):
    x, skip, per_image = g.input("n", "s", 3, 8), g.input("n", "s", 3, 8), g.input("n", 8)
    gamma, beta, bias = g.values(3, 8)
    weights = g.values(4, 8, 3, 2)
    first, last = partial(g.Transpose, perm=[0, 3, 1, 2]), partial(g.Transpose, perm=[0, 2, 3, 1])
    norm = partial(g.GroupNormalization, num_groups=2)
    plain, whole_sum = norm(first(x), gamma, beta), g.Add(g.Add(x, bias), skip)
    image_sum = g.Add(x, g.Unsqueeze(per_image, [1, 2]))
    left, right = g.Split(g.Add(x, bias), axis=3, num_outputs=2, outputs=2)
    check(
        g.ort("GroupNorm", x, gamma, beta, groups=2, activation=1),
        g.ort("GroupNorm", first(x), gamma, beta, groups=2, activation=0, channels_last=0),
        *g.ort("SkipGroupNorm", x, gamma, beta, skip, bias, groups=2, activation=0, outputs=2),
        g.ort("SkipGroupNorm", x, gamma, beta, per_image, groups=2, activation=0),
        g.ort("NhwcConv", x, weights.transpose(0, 2, 3, 1), bias[:4], pads=[1, 0, 1, 1]),
        g.ort("BiasSplitGelu", x, bias),
        g.ort("BiasAdd", x, bias, skip),
        spelled_out=[
            last(g.Mul(plain, g.Sigmoid(plain))),
            plain,
            last(norm(first(whole_sum), gamma, beta)),
            whole_sum,
            last(norm(first(image_sum), gamma, beta)),
            last(g.Conv(first(x), weights, bias[:4], pads=[1, 0, 1, 1])),
            g.Mul(left, g.Gelu(right)),
            g.Identity(whole_sum),
        ],
    )


def test_quantized_operators_are_within_one_step(g, compare):
    a, b, rows = g.input("n", 4, "s", 4, dtype="uint8"), g.input(4, 1, 4, dtype="uint8"), g.input("n", 4)
    x, y, result = (a, 0.02, np.uint8(120)), (b, 0.01, np.uint8(90)), (0.03, np.uint8(110))
    scales = np.float32([0.01, 0.02, 0.03])
    filters = g.values(3, 4, 2, 2, dtype="int8"), scales, np.zeros(3, np.int8)
    matrix = g.values(4, 3, dtype="int8"), scales, np.zeros(3, np.int8)
    bias = g.values(3, dtype="int32") * 100
    codes = g.ort("QuantizeLinear", rows, *x[1:])
    outputs = [
        g.QLinearConv(*x, *filters, *result, bias, pads=[1, 0, 0, 1]),
        g.QLinearMatMul(*x, *matrix, *result),
        g.ort("QLinearConv", *x, *filters, *result, bias, channels_last=1),
        g.ort("QLinearAdd", *x, *y, *result),
        g.ort("QLinearMul", *x, *y, *result),
        g.ort("QLinearSigmoid", *x, 0.004, np.uint8(0)),
        g.ort("QLinearLeakyRelu", *x, *result, alpha=0.3),
        g.ort("QLinearAveragePool", *x, *result, kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
        g.ort("QLinearGlobalAveragePool", *x, *result, channels_last=1),
        g.ort("QLinearSoftmax", *x, 1 / 256, np.uint8(0), axis=1, opset=13),
        g.ort("QLinearSoftmax", *x, 1 / 256, np.uint8(0), axis=2, opset=11),
        g.ort("QLinearConcat", *result, *x, a, *y[1:], axis=1),
        g.ort("QLinearWhere", np.array([True, False, False, True]), *x, *y, *result),
        g.ort("QGemm", codes, *x[1:], *matrix, bias, *result, alpha=0.5),
        g.ort("QGemm", codes, *x[1:], matrix[0].T, *matrix[1:], bias, transB=1),
        g.ort("DequantizeLinear", codes, *x[1:]),
        g.ort("DynamicQuantizeMatMul", rows, *matrix, g.values(3)),
        g.ort("MatMulIntegerToFloat", codes, matrix[0], x[1], scales, x[2], matrix[2], g.values(3)),
    ]
    for name, found, expected in compare(outputs):
        if found.dtype == np.uint8:
            assert np.abs(found.astype(int) - expected).max() <= 1, name
        else:
            assert peer.error(found, expected) <= 1e-5, name


def test_quantized_mean(g, check):
    x, result = (g.input("n", 3, "s", dtype="int8"), 0.25, np.int8(3)), (0.125, np.int8(-2))
    check(
        g.ort("QLinearReduceMean", *x, *result, axes=[1], keepdims=0),
        spelled_out=[g.QuantizeLinear(g.ReduceMean(g.DequantizeLinear(*x), [1], keepdims=0), *result)],
    )


def masks(g):
    """An input for each form of mask over "t" keys, and a way to fill them."""
    lengths, keys, pairs = (g.input(*shape, dtype="int32") for shape in (["n"], ["n", "t"], ["n", "s", "t"]))

    def feed(sizes):
        draw = partial(g.random.integers, dtype=np.int32)
        visible = draw(2, size=(sizes["n"], sizes["s"], sizes["t"]))
        visible[..., 0] = 1
        return {lengths: 1 + draw(sizes["t"], size=sizes["n"]), keys: visible[:, 0].copy(), pairs: visible}

    return [None, lengths, keys, pairs], feed


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_with_its_projections(g, check, causal):
    x, past, bias = g.input("n", "s", 8), g.input(2, "n", 2, "p", 3), g.input(1, 2, "s", "s")
    forms, feed = masks(g)
    attention = partial(g.ort, "Attention", x, num_heads=2, unidirectional=causal)
    ends_and_starts = g.Concat(g.Max(forms[1], np.int32(2)), g.Min(forms[1], np.int32(0)), axis=0)
    outputs = [
        attention(g.values(8, 16), g.values(16), None, None, bias, qkv_hidden_sizes=[6, 6, 4], scale=0.2)
    ]
    for mask in [*forms, ends_and_starts]:
        outputs += attention(g.values(8, 18), g.values(18), mask, past, outputs=2)
    check(*outputs, feed=feed)


@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(g, check, causal):
    queries, keys, values = (g.input("n", "s", 6) for _ in range(3))
    past_keys, past_values, cached = g.input("n", 2, "p", 3), g.input("n", 2, "p", 3), g.input("n", 2, "t", 3)
    forms, feed = masks(g)
    attention = partial(g.ort, "MultiHeadAttention", queries, num_heads=2)
    outputs = [attention(cached, cached, None, None, g.input("n", 1, "s", "t"))]
    for mask in forms:
        outputs += attention(
            keys, values, g.values(18), mask, None, past_keys, past_values, unidirectional=causal, outputs=3
        )
    check(*outputs, feed=feed)


def test_attention_on_packed_inputs(g, check):
    packed = g.input("n", "s", 2, 3, 4)
    queries, keys, values = (g.Transpose(g.Gather(packed, i, axis=3), perm=[0, 2, 1, 3]) for i in range(3))
    weights = g.Softmax(g.Mul(g.MatMul(queries, g.Transpose(keys, perm=[0, 1, 3, 2])), 0.5))

    def merged(x):
        return g.Reshape(g.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, 8])

    check(
        g.ort("MultiHeadAttention", packed, num_heads=2),
        g.ort("MultiHeadAttention", merged(queries), g.Slice(packed, [1], [3], [3]), num_heads=2),
        spelled_out=[merged(g.MatMul(weights, values)), merged(g.MatMul(weights, values))],
    )
