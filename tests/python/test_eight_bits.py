"""INT8 and FP8: calibration, its caches, the choice of layers, and models with scales of their own."""

import json
import struct
import weakref

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image

import tenon
from graphs import Graph


def error(actual, wanted):
    return np.linalg.norm(actual - wanted) / np.linalg.norm(wanted)


def result(engine, inputs):
    return next(iter(engine.run(inputs).values()))


def precisions(engine, ops=("Conv", "MatMul", "Gemm", "QLinearConv", "QLinearMatMul")):
    return [layer.precision for layer in engine.describe().layers if layer.op in ops]


def build(model, **options):
    return tenon.build(model, **{"precision": "int8", "effort": 0, "strict": True} | options)


def ranges_in(cache):
    entries = (line.rpartition(": ") for line in cache.decode().splitlines()[1:])
    return {name: 127 * struct.unpack(">f", bytes.fromhex(bits))[0] for name, _, bits in entries}


class Network:
    """A stem, a depthwise layer and a residual block, and a classifier."""

    def __init__(self, folder):
        g = self.graph = Graph()
        x = g.Relu(g.Conv(g.input("batch", 3, 12, 12), g.values(16, 3, 3, 3) / 5, g.values(16), pads=[1] * 4))
        y = g.Relu(g.Conv(x, g.values(16, 1, 3, 3) / 3, pads=[1] * 4, group=16))
        y = g.BatchNormalization(
            g.Conv(y, g.values(16, 16, 1, 1) / 4), *(abs(g.values(16)) + 0.5 for _ in range(4))
        )
        rows = g.Flatten(g.MaxPool(g.Relu(g.Add(x, y)), kernel_shape=[4, 4], strides=[4, 4]))
        self.path = g.save(folder / "net.onnx", g.Gemm(rows, g.values(10, 144) / 12, g.values(10), transB=1))
        self.samples = [g.sample(batch=2) for _ in range(20)]
        self.unseen = g.sample(batch=5)
        self.wanted = onnxruntime.InferenceSession(self.path).run(None, self.unseen)[0]
        self.folder = folder / "samples"
        self.folder.mkdir()
        for number, sample in enumerate(self.samples):
            np.save(self.folder / f"{number}.npy", sample["x0"])

    def error_of(self, engine):
        return error(result(engine, self.unseen), self.wanted)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return Network(tmp_path_factory.mktemp("eight_bits"))


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "mse"])
def test_each_method_calibrates(net, method, device):
    engine = build(net.path, data=net.samples, calibration=method, device=device, tier="portable")
    assert precisions(engine) == ["int8"] * 4
    assert 1e-3 < net.error_of(engine) < 0.03


def test_fp8_rounds_on_the_cpu(net):
    engine = build(net.path, precision="fp8", data=net.samples)
    assert precisions(engine) == ["fp8"] * 4
    assert 0.01 < net.error_of(engine) < 0.08


def test_an_iterator_is_read_once_and_let_go(net):
    alive, progress = weakref.WeakValueDictionary(), []

    def samples():
        for number in range(40):
            assert len(alive) <= 2
            alive[number] = x = net.samples[number % 20]["x0"].copy()
            x[0, 0, 0, 0] = 50 if number == 33 else 0
            yield {"x0": x}
            x[:] = np.nan

    engine = build(
        net.path, data=samples(), calibration="minmax", progress=lambda *report: progress.append(report)
    )
    assert ranges_in(engine.calibration_cache())["x0"] == pytest.approx(50)
    assert ("calibrating", 40, 0) in progress


def test_a_folder_gives_what_a_list_does(net):
    progress = []
    engine = build(net.path, data=net.folder, progress=lambda *report: progress.append(report))
    assert engine.calibration_cache() == build(net.path, data=net.samples).calibration_cache()
    assert ("calibrating", 20, 20) in progress


def test_a_saved_engine_keeps_its_scales_through_a_rebuild_and_a_refit(net, tmp_path):
    engine = build(net.path, data=net.samples)
    expected = result(engine, net.unseen)
    for other in (tenon.load(engine.serialize()), engine.refit({})):
        np.testing.assert_array_equal(result(other, net.unseen), expected)
        assert other.describe().layers == engine.describe().layers
    try:
        file = build(net.path, data=net.samples, targets="sm_90a").serialize()
    except tenon.UnavailableError as reason:
        pytest.skip(str(reason))
    np.testing.assert_array_equal(result(tenon.load(file, cache_dir=tmp_path), net.unseen), expected)


def test_a_cache_stands_in_for_samples(net, tmp_path, caplog):
    cache = build(net.path, data=net.samples).calibration_cache()
    assert list(ranges_in(cache)) == ["flatten9_0", "relu1_0", "relu3_0", "x0"]
    (tmp_path / "net.cache").write_bytes(
        b"\xef\xbb\xbf" + cache.replace(b"\n", b"\r\n\r\n") + b"other: 3c010a14"
    )
    for given in (cache, tmp_path / "net.cache"):
        engine = build(net.path, calibration_cache=given)
        assert engine.calibration_cache() == cache
        assert precisions(engine) == ["int8"] * 4
        assert net.error_of(engine) < 0.04
        assert engine.check().finding is None
    assert "the accuracy of int8 is not measured" in caplog.text


def test_bad_input_is_named(net):
    def refused(message, **options):
        with pytest.raises(tenon.BadInputError, match=message):
            build(net.path, **options)

    for precision in ("int8", "fp8"):
        refused(f"{precision} needs scales: give samples .* cache .* QuantizeLinear", precision=precision)
    x = net.samples[0]["x0"]
    refused("there are no samples", data=[])
    refused("sample 20: .*'x0'.* 11", data=[*net.samples, {"x0": x[..., :11]}])
    refused("sample 20: input 'x0' holds NaN", data=[*net.samples, {"x0": np.where(x > 2, np.nan, x)}])
    refused("sample 20: input 'x0': expected a NumPy array, found list", data=[*net.samples, {"x0": [0]}])
    refused("sample 1: it gives 'conv0' an input that is not finite", data=[{"x0": x}, {"x0": x + np.inf}])
    refused(
        "lacks 3 of the 4 tensors .*: 'flatten9_0', 'relu1_0', 'relu3_0'",
        calibration_cache=b"TRT-8601-EntropyCalibration2\nx0: 3c010a14\n",
    )
    refused("calibration_cache: cannot read absent.cache", calibration_cache="absent.cache")
    refused("calibration: expected one of minmax", calibration="kl", data=net.samples)
    with pytest.raises(tenon.BadInputError, match="was not calibrated"):
        build(net.path, precision="fp32").calibration_cache()


def fragile_chain(path):
    """The second product takes differences of nearly equal channels, which 8 bits cannot tell apart."""
    g = Graph()
    same = np.repeat(g.values(32, 16), 2, axis=1)
    x = g.Tanh(g.MatMul(g.input(64, 32), (same + g.values(32, 32) / 50) / 8))
    x = g.Tanh(g.MatMul(x, np.kron(g.values(16, 32), [[1], [-1]]).astype(np.float32) * 10))
    return g.save(path, g.MatMul(g.Tanh(g.MatMul(x, g.values(32, 32) / 6)), g.values(32, 8))), g


def test_the_fewest_layers_are_kept_that_meet_the_tolerance(tmp_path):
    model, g = fragile_chain(tmp_path / "chain.onnx")
    samples = [g.sample() for _ in range(4)]
    kept = {}
    for tolerance in (1, 0.05, 1e-3):
        engine = build(model, data=samples, tolerance=tolerance)
        layers = [layer for layer in engine.describe().layers if layer.op == "MatMul"]
        kept[tolerance] = [layer.kept_from_8_bits for layer in layers]
        assert [layer.precision for layer in layers] == ["fp32" if why else "int8" for why in kept[tolerance]]
        assert engine.check(samples).finding is None
    assert kept == {1: [""] * 4, 0.05: ["sensitive"] * 2 + [""] * 2, 1e-3: ["sensitive"] * 4}
    assert layers[1].sensitivity > 5 * layers[3].sensitivity


def test_a_layer_that_is_pinned_has_no_codes(net):
    assert precisions(build(net.path, data=net.samples, keep_fp32="conv2")) == [
        "int8",
        "fp32",
        "int8",
        "int8",
    ]


def test_the_products_around_a_size_from_data_are_calibrated(tmp_path):
    g = Graph()
    x = g.MatMul(g.input(30, 16), g.values(16, 16))
    picked = g.Gather(x, g.Squeeze(g.NonZero(g.input(30, dtype="int64")), [0]))
    model = g.save(tmp_path / "picks.onnx", g.MatMul(picked, g.values(16, 4)))
    samples = [g.sample() for _ in range(3)]
    engine = build(model, data=samples)
    assert engine.describe().needs_host
    assert precisions(engine) == ["int8", "int8"]
    assert error(result(engine, samples[0]), result(build(model, precision="fp32"), samples[0])) < 0.03
    assert engine.check(samples).finding is None


def test_the_command_line(net, cli, tmp_path):
    options = ["--precision", "int8", "--effort", "0"]
    cli(
        "build",
        net.path,
        *options,
        "--data",
        net.folder,
        "--calibration",
        "entropy",
        "--save-calibration-cache",
        "c",
    )
    assert (tmp_path / "c").read_bytes() == build(
        net.path, data=net.samples, calibration="entropy"
    ).calibration_cache()
    layers = json.loads(cli("inspect", "net.tenon", "--json").stdout)["layers"]
    assert [(layer["precision"], layer["sensitivity"] > 0) for layer in layers if layer["op"] == "Conv"] == [
        ("int8", True)
    ] * 3
    assert "Calibrated layer" in cli("inspect", "net.tenon").stdout
    cli("check", "net.tenon", "--data", net.folder)
    cli("build", net.path, *options, "--calibration-cache", "c")
    assert "--data" in cli("build", net.path, *options, status=2).stderr
    assert (
        "replace the engine"
        in cli("build", net.path, "--save-calibration-cache", "net.tenon", status=2).stderr
    )


def test_images_are_samples_once_their_format_is_given(net, cli, tmp_path):
    (tmp_path / "photos").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (30, 7, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photos/noise.png")
    command = ["build", net.path, "--precision", "int8", "--data", "photos", "--calibration", "minmax"]
    assert "--image-size" in cli(*command, status=2).stderr
    assert "--image-size" in cli(*command, "--mean", "1", status=2).stderr
    assert (
        "is for images" in cli(*command[:4], "--data", net.folder, "--image-size", "12x12", status=2).stderr
    )

    pixel_options = ["--channels", "bgr", "--mean", "100,120,140", "--deviation", "50"]
    cli(*command, "--image-size", "12x12", *pixel_options, "--save-calibration-cache", "c")
    planes = [Image.fromarray(plane.astype(np.float32)) for plane in pixels.transpose(2, 0, 1)[::-1]]
    resized = np.array([plane.resize((12, 12), Image.Resampling.BILINEAR) for plane in planes])
    x = (resized[None] - np.reshape([100, 120, 140], (3, 1, 1))) / 50
    wanted = build(net.path, data=[{"x0": x}], calibration="minmax").calibration_cache()
    assert ranges_in((tmp_path / "c").read_bytes()) == pytest.approx(ranges_in(wanted), rel=1e-4)


def random_codes(g, dtype, *shape):
    limits = np.iinfo(dtype)
    return g.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize(
    ("activations", "weights"), [("uint8", "int8"), ("uint8", "uint8"), ("int8", "int8")]
)
def test_qlinear_operators_run_on_integers(activations, weights, device, tmp_path):
    g = Graph()

    def scaled(*shape, axis):
        scales = g.random.uniform(1e-3, 2e-3, shape[axis]).astype(np.float32)
        return (
            random_codes(g, weights, *shape),
            scales,
            np.full(shape[axis], 120 if weights == "uint8" else 0, weights),
        )

    def output(scale):
        return np.float32(scale), np.array(101 if activations == "uint8" else -9, activations)

    image, rows = g.input(2, 6, "height", 7, dtype=activations), g.input(5, 70, dtype=activations)
    bias = g.values(10, dtype="int32") * 100
    outputs = [
        g.QLinearConv(
            image, *output(0.02), *scaled(10, 6, 3, 3, axis=0), *output(0.05), bias, pads=[1, 2, 0, 1]
        ),
        g.QLinearConv(
            image, *output(0.02), *scaled(6, 1, 3, 3, axis=0), *output(0.02), group=6, pads=[1] * 4
        ),
        g.QLinearConv(image, *output(0.02), *scaled(4, 3, 1, 1, axis=0), *output(0.02), group=2),
        g.QLinearMatMul(rows, *output(0.02), *scaled(70, 9, axis=1), *output(0.05)),
    ]
    model = g.save(tmp_path / "qlinear.onnx", *outputs)
    engine = build(model, precision="tf32", device=device)
    assert precisions(engine) == ["int8"] * 4
    inputs = {"x0": random_codes(g, activations, 2, 6, 9, 7), "x1": random_codes(g, activations, 5, 70)}
    for actual, wanted in zip(
        engine.run(inputs).values(), ReferenceEvaluator(str(model)).run(None, inputs), strict=True
    ):
        assert wanted.std() > 5
        assert abs(actual.astype(int) - wanted).max() <= 1
        assert np.mean(actual != wanted) < 0.01


def test_a_model_in_fp8_keeps_its_own_scales(tmp_path):
    g = Graph(opset=19)
    zero = np.zeros((), ml_dtypes.float8_e4m3fn)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input(7, 40), np.float32(0.01), zero), np.float32(0.01), zero)
    weights = g.DequantizeLinear((g.values(24, 40) * 50).astype(zero.dtype), abs(g.values(24)), axis=0)
    model = g.save(tmp_path / "fp8.onnx", g.Gemm(x, weights, transB=1))
    inputs = g.sample()
    engine = build(model, precision="fp8")
    assert precisions(engine) == ["fp8"]
    assert error(result(engine, inputs), ReferenceEvaluator(str(model)).run(None, inputs)[0]) < 1e-5


@pytest.mark.parametrize(
    "model", ["models/onnx/retinaface_qdq_int8.onnx", "cases/qdq_asymmetric_conv/model.onnx"]
)
def test_quantized_models_run_on_integer_kernels(model, device, shared):
    """test_models.py and test_cases.py compare their results."""
    assert set(precisions(build(shared / model, precision="tf32", device=device))) == {"int8"}
