"""What Tenon says and does where scales do not suit the values that meet them."""

import numpy as np
import onnx
import onnxruntime
import pytest

import tenon
from graphs import Graph
from test_eight_bits import Network, build, error, fragile_chain, precisions, result


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return Network(tmp_path_factory.mktemp("eight_bit_limits"))


def test_a_refit_calibrates_again_or_warns(net, device, caplog):
    model = onnx.load(net.path)
    first = model.graph.initializer[0]
    weights = {first.name: 4 * onnx.numpy_helper.to_array(first)}
    first.CopyFrom(onnx.numpy_helper.from_array(weights[first.name], first.name))
    wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, net.unseen)[0]

    engine = build(net.path, data=net.samples, device=device, tier="portable")
    refitted = engine.refit(weights, data=net.samples)
    assert precisions(refitted) == ["int8"] * 4
    assert error(result(refitted, net.unseen), wanted) < 0.03
    assert "old scales" not in caplog.text
    engine.refit(weights)
    assert "the refit keeps its old scales" in caplog.text


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_check_names_the_layer_whose_input_is_clipped(precision, tmp_path):
    g = Graph()
    steady = g.MatMul(g.Tanh(g.input(64, 32)), g.values(32, 8))
    path = g.save(tmp_path / "two.onnx", g.Add(steady, g.MatMul(g.input(64, 32), g.values(32, 8))))
    engine = build(path, precision=precision, data=[g.sample() for _ in range(4)])
    loud = {name: 20 * values for name, values in g.sample().items()}
    finding = engine.check(data=[loud]).finding
    assert finding.cause == "rounding"
    assert "8 bits change the input of 'matmul2' most" in finding.message
    assert f"It reaches {abs(loud['x1']).max():.3g}" in finding.message

    with pytest.raises(tenon.BadInputError, match="input 'x0' holds NaN"):
        engine.check(data=[loud | {"x0": loud["x0"] * np.nan}])


def test_labels_are_as_sensitive_as_the_scores_that_they_come_from(tmp_path):
    path, g = fragile_chain(tmp_path / "scores.onnx")
    model = onnx.load(path)
    model.graph.node.append(onnx.helper.make_node("ArgMax", [model.graph.output[0].name], ["label"], axis=1))
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("label", onnx.TensorProto.INT64, [64, 1])
    )
    samples = [g.sample() for _ in range(2)]
    scores, labels = (
        [layer.sensitivity for layer in build(each, data=samples).describe().layers if layer.op == "MatMul"]
        for each in (path, model.SerializeToString())
    )
    assert labels == pytest.approx(scores, rel=0.2)


def test_scales_that_suit_no_product_do_not_stop_calibration(tmp_path, caplog):
    g = Graph()
    product = g.MatMul(g.input(64, 32), g.values(32, 8))
    path = g.save(tmp_path / "codes.onnx", g.QuantizeLinear(product, np.array(0.2, "f"), np.array(0, "i1")))
    assert precisions(build(path, data=[g.sample()])) == ["int8"]
    assert precisions(build(path)) == ["fp32"]
    assert "nothing runs in int8, since the model's own scales suit no product" in caplog.text


def test_a_range_of_zero_is_no_scale(net, caplog):
    engine = build(net.path, data=[{"x0": 0 * net.samples[0]["x0"]}])
    assert precisions(engine)[0] == "fp32"
    assert "gives the input of 'conv0' a range of zero" in caplog.text


def test_smoothing_that_later_samples_refute_is_dropped(tmp_path):
    g = Graph()
    path = g.save(tmp_path / "late.onnx", g.Conv(g.input(1, 16, 8, 8), g.values(16, 1, 3, 3) / 4, group=16))
    samples = [g.sample() for _ in range(64)]
    for quiet in samples[:16]:
        quiet["x0"][:, :14] *= 0.01
    wanted = onnxruntime.InferenceSession(path).run(None, samples[-1])[0]
    assert error(result(build(path, data=samples, tolerance=100), samples[-1]), wanted) < 0.02


def test_a_cache_is_refused_before_a_build_that_cannot_give_one(net, cli, tmp_path):
    refusal = cli("build", net.path, "--save-calibration-cache", "cache", status=2)
    assert "needs --precision int8 or fp8" in refusal.stderr
    assert not (tmp_path / "net.tenon").exists()


def test_a_cache_in_utf16_is_quoted_legibly(net):
    with pytest.raises(tenon.BadInputError, match=r"expected 'TRT-' and a version, found .*T\\x00R"):
        build(net.path, calibration_cache="TRT-8601-EntropyCalibration2\n".encode("utf-16"))


def test_sensitivity_is_measured_on_the_hardest_sample_wherever_it_comes(tmp_path):
    path, g = fragile_chain(tmp_path / "chain.onnx")
    samples = [g.sample(), g.sample(), {name: values / 20 for name, values in g.sample().items()}]
    last, first = (
        [layer.sensitivity for layer in build(path, data=data).describe().layers if layer.op == "MatMul"]
        for data in (samples, samples[::-1])
    )
    assert last == pytest.approx(first, rel=0.01)
