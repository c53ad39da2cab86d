"""Compact types, quantisation and random numbers."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import tenon
from graphs import Graph

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
COMPACT = [*FLOATS, "float8_e8m0fnu", "int4", "uint4", "int2", "uint2"]


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    info = ml_dtypes.iinfo if "int" in dtype else ml_dtypes.finfo
    return np.arange(2 ** info(dtype).bits, dtype=np.uint8).view(dtype)


@pytest.fixture
def build(tmp_path, device):
    def run(g, *outputs):
        path = g.save(tmp_path / "model.onnx", *outputs)
        return tenon.build(path, device=device, precision="fp32", effort=0, strict=True)

    return run


def results(engine, *arrays):
    return list(engine.run({f"x{position}": array for position, array in enumerate(arrays)}).values())


def test_compact_types_as_inputs_weights_and_outputs(build):
    g = Graph(25)
    values = [every_value(dtype)[1:] for dtype in COMPACT]  # An odd count leaves the last byte part empty.
    joined = [g.Concat(g.input(each.size, dtype=each.dtype), each, axis=0) for each in values]
    found = results(build(g, *joined, *(g.Cast(each, to=TensorProto.FLOAT) for each in joined)), *values)
    for each, moved, widened in zip(values, found[: len(values)], found[len(values) :], strict=True):
        assert (moved.dtype, moved.tobytes()) == (each.dtype, each.tobytes() * 2)
        np.testing.assert_array_equal(widened, np.tile(each.astype(np.float32), 2))


def test_every_half_rounds_as_in_ml_dtypes(build):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)].astype(np.float32)
    g = Graph(25)
    source = g.input(x.size)
    casts = [(dtype, saturate) for dtype in FLOATS for saturate in (0, 1)]
    engine = build(g, *(g.Cast(source, to=code(dtype), saturate=saturate) for dtype, saturate in casts))
    for (dtype, saturate), found in zip(casts, results(engine, x), strict=True):
        largest = float(ml_dtypes.finfo(dtype).max) if saturate else np.inf
        assert found.tobytes() == x.clip(-largest, largest).astype(dtype).tobytes(), (dtype, saturate)


def test_infinity_did_not_saturate_in_the_formats_without_it_before_opset_24(build):
    g = Graph(21)
    engine = build(g, g.Cast(g.input(3), to=TensorProto.FLOAT8E4M3FNUZ))
    (found,) = results(engine, np.float32([np.inf, -np.inf, 1e9]))
    np.testing.assert_array_equal(found.astype(np.float32), [np.nan, np.nan, 240])


def test_casts_to_powers_of_two(build):
    x = np.float32([1, 1.125, 1.5, 1.49, 0, 2**-127, 2**-130, 1.1 * 2**127, np.inf, np.nan])
    expected = {
        ("up", 1): [127, 128, 128, 128, 0, 0, 0, 254, 254, 255],
        ("down", 1): [127, 127, 127, 127, 0, 0, 0, 254, 254, 255],
        ("nearest", 0): [127, 127, 128, 127, 255, 0, 255, 255, 255, 255],
    }
    g = Graph(25)
    source = g.input(x.size)
    casts = [g.Cast(source, to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=on) for mode, on in expected]
    assert [each.view(np.uint8).tolist() for each in results(build(g, *casts), x)] == list(expected.values())


def test_arithmetic_on_compact_types_and_short_data_are_refused(build):
    g = Graph(25)
    x = g.input(4, dtype="int4")
    with pytest.raises(tenon.BadInputError, match=r"add0.*a type that add is defined on"):
        build(g, g.Add(x, x))

    g = Graph(25)
    y = g.Identity(np.zeros(5, "int4"))
    g.initializers[0].raw_data = b"\0\0"
    with pytest.raises(tenon.BadInputError, match=r"2 bytes do not make a tensor of int4\[5\]"):
        build(g, y)


@pytest.mark.parametrize("dtype", ["float8_e5m2", "int4"])
def test_the_command_line_takes_the_type_of_opaque_bytes_from_the_model(cli, tmp_path, dtype):
    x = np.array([-2, 1, 3]).astype(dtype)
    np.save(tmp_path / "x.npy", x)
    g = Graph(25)
    source = g.input(3, dtype=dtype)
    g.save(tmp_path / "model.onnx", g.Cast(source, to=TensorProto.FLOAT), g.Identity(source))
    cli("run", "model.onnx", "--input", "x0=x.npy", "--output-dir", "out")
    assert np.load(tmp_path / "out/output_0.npy").tolist() == [-2, 1, 3]
    assert np.load(tmp_path / "out/output_1.npy").tobytes() == x.tobytes()

    g = Graph()
    g.save(tmp_path / "model.onnx", g.Identity(g.input(3, dtype="uint8")))
    failure = cli("run", "model.onnx", "--input", "x0=x.npy", "--output-dir", "out", status=2)
    assert "expected the type uint8, found bytes of no type" in failure.stderr


def test_integer_powers_are_exact(build):
    g = Graph()
    engine = build(g, g.Pow(g.input(5, dtype="int64"), g.input(5, dtype="int32")))
    (found,) = results(engine, np.int64([3, -7, 2, -1, 0]), np.int32([39, 21, -1, -3, 0]))
    assert found.tolist() == [3**39, (-7) ** 21, 0, -1, 1]


def test_integer_products_are_exact_beyond_the_digits_of_fp32(build):
    g = Graph()
    a, b = g.random.integers(200, 256, (2, 3, 4000), np.uint8)
    product = g.MatMulInteger(g.input(3, 4000, dtype="uint8"), b.T, np.uint8(1), np.uint8([0, 2, 4]))
    image = g.input(3, 4000, 1, dtype="uint8")
    convolution = g.ConvInteger(image, b[..., None], np.uint8(1), np.uint8([0, 2, 4]))
    expected = (a.astype(int) - 1) @ (b.T.astype(int) - [0, 2, 4])
    for found in results(build(g, product, convolution), a, a[..., None]):
        np.testing.assert_array_equal(found.squeeze(), expected)


@pytest.mark.parametrize("columns", [12, 10])
def test_blocks_of_int4_with_a_dynamic_size(build, columns):
    g = Graph(21)
    scales = g.random.uniform(0.1, 0.3, (2, 3)).astype(np.float32)
    zeros = g.random.integers(-3, 3, (2, 3)).astype("int4")
    codes = g.QuantizeLinear(g.input(2, "n"), scales, zeros, block_size=4)
    y = g.DequantizeLinear(codes, scales, zeros, block_size=4)
    x = g.values(2, columns)
    scale, zero = (np.repeat(each.astype(np.float32), 4, 1)[:, :columns] for each in (scales, zeros))
    expected = ((np.rint(x / scale) + zero).clip(-8, 7) - zero) * scale
    np.testing.assert_array_equal(results(build(g, y), x)[0], expected)


def test_flips_of_a_step_raise_no_alarm(build):
    """With steps this fine, the rounding of a sum flips many of them."""
    g = Graph(21)
    weights = g.values(256, 64)
    codes = g.QuantizeLinear(g.Tanh(g.Mul(g.MatMul(g.input(512, 256), weights), 0.05)), 2e-5, np.int16(0))
    x = g.values(512, 256)
    (found,) = results(build(g, codes), x)
    expected = np.rint(np.tanh(x.astype(float) @ weights * 0.05) / np.float32(2e-5)).clip(-32768, 32767)
    assert np.abs(found - expected).max() == 1


def test_random_numbers_follow_their_distributions(build):
    count = 100_000
    g = Graph(22)
    x = g.input("n")
    engine = build(
        g,
        g.RandomUniformLike(x, low=-1.0, high=3.0),
        g.RandomUniformLike(x, low=-1.0, high=3.0),
        g.RandomNormal(shape=[count], mean=2.0, scale=3.0, dtype=TensorProto.DOUBLE),
        g.Bernoulli(x),
        *g.Dropout(x, 0.25, np.True_, outputs=2),
        g.Multinomial(g.input(1, 3), sample_size=count),
    )
    logits = np.log(np.float32([[1, 2, 7]]))
    uniform, other, normal, coins, dropped, mask, classes = results(engine, np.full(count, 0.3, "f"), logits)
    # Each limit is about five standard errors.
    np.testing.assert_allclose(np.histogram(uniform, 4, (-1, 3))[0] / count, 0.25, atol=0.007)
    assert np.abs(np.corrcoef([uniform[1:], uniform[:-1], other[1:], normal[1:]]) - np.eye(4)).max() < 0.016
    np.testing.assert_allclose(np.quantile(normal, [0.1587, 0.5, 0.8413]), [-1, 2, 5], atol=0.07)
    np.testing.assert_allclose([coins.mean(), mask.mean()], [0.3, 0.75], atol=0.007)
    np.testing.assert_allclose(dropped, mask * 0.4, rtol=1e-6)
    np.testing.assert_allclose(np.bincount(classes[0]) / count, [0.1, 0.2, 0.7], atol=0.007)


def test_a_seed_fixes_the_numbers_of_every_run(build):
    g = Graph()
    x = g.input(50)
    engine = build(g, *(g.RandomNormalLike(x, seed=seed) for seed in (1.0, 1.0, 2.0)))
    first, same, other = results(engine, g.values(50))
    assert first.tolist() == same.tolist() == results(engine, g.values(50))[0].tolist()
    assert not np.isin(first, other).any()
