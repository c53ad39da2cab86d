"""Operators that are newer than the node tests, against ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import tenon
from graphs import Graph

SIZES = [{"n": 2, "t": 7}, {"n": 1, "t": 1}, {"n": 3, "t": 21}]


@pytest.fixture
def g():
    return Graph(29)


@pytest.fixture
def check(g, tmp_path, device):
    def run(*outputs, feed=lambda inputs: {}):
        path = g.save(tmp_path / "model.onnx", *outputs)
        engine = tenon.build(path, device=device, precision="fp32", effort=0, strict=True)
        for sizes in SIZES:
            inputs = g.sample(**sizes)
            inputs |= feed(inputs)
            expected = ReferenceEvaluator(str(path)).run(None, inputs)
            for actual, wanted in zip(engine.run(inputs).values(), expected, strict=True):
                np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=1e-5, strict=True)

    return run


def test_logarithms_and_exponentials(g, check):
    x = g.input("n", "t")

    def with_extremes(inputs):
        values = inputs[x] * 200
        values[-1, :2] = -np.inf
        values[0, 4:6] = np.inf
        return {x: values}

    small = g.Mul(g.input("t"), 1e-8)
    check(
        g.Mul(g.Expm1(small), 1e8), g.Mul(g.Log1p(small), 1e8), g.LogCumSumExp(x, axis=1), feed=with_extremes
    )


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize("coding", [{"bits": 3}, {"radix": 9, "group_size": 5}], ids=str)
def test_packing(g, check, word, coding):
    codes = g.input("t", "n", dtype="uint8")
    packed = g.Pack(codes, axis=0, output_type=word, **coding)
    unpacked = g.Unpack(packed, g.Gather(g.Shape(codes), 0), axis=0, **coding)
    check(packed, unpacked, feed=lambda inputs: {codes: inputs[codes] % 8})


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("query_heads", "value_heads", "decays"), [(4, 2, 2), (2, 4, 12)])
def test_linear_attention(g, check, rule, query_heads, value_heads, decays):
    def tokens(width):
        return g.input("n", "t", width)

    check(
        *g.LinearAttention(
            tokens(query_heads * 3),
            g.Mul(tokens(2 * 3), 0.3),
            tokens(value_heads * 5),
            g.input("n", value_heads, 3, 5) if query_heads == 4 else None,
            g.Neg(g.Abs(tokens(decays))) if "gated" in rule else None,
            g.Sigmoid(tokens(value_heads)) if "delta" in rule else None,
            q_num_heads=query_heads,
            kv_num_heads=2,
            v_num_heads=0 if value_heads == 2 else value_heads,
            update_rule=rule,
            outputs=3,
        )
    )


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_blocks(g, tmp_path, device, name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    x = g.input(12 * size, dtype="uint8")
    path = g.save(tmp_path / "model.onnx", g.DequantizePacked(x, format=name, shape=[4, 3 * elements]))
    inputs = {x: g.random.integers(256, size=12 * size, dtype=np.uint8)}
    (found,) = tenon.build(path, device=device, precision="fp32", effort=0, strict=True).run(inputs).values()
    with np.errstate(all="ignore"):  # Random scales may be infinite.
        np.testing.assert_array_equal(found, ReferenceEvaluator(str(path)).run(None, inputs)[0], strict=True)
