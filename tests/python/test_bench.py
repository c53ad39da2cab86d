"""Profiles, traces and throughput, and models that random inputs do not suit."""

import itertools
import json

import numpy as np
import onnx
import pytest
from onnx import helper

import small_models
import tenon
from graphs import Graph
from small_models import port

BRIEFLY = {"seconds": 0.01, "warmup_seconds": 0}


def test_each_step_has_its_limit(device, tmp_path):
    g = Graph()
    rows = g.Gather(g.values(5000, 512), g.input(512, dtype="int64"))
    model = g.save(tmp_path / "m.onnx", g.MatMul(rows, g.values(512, 512)))
    engine = tenon.build(model, device=device, precision="fp32", effort=0)
    timing = engine.bench(**BRIEFLY, profile=True)
    gather, product = engine.describe().steps
    matrix = 512 * 512 * 4
    assert (gather.bytes, product.bytes) == (512 * 8 + 2 * matrix, 3 * matrix)
    assert [limit.bound for limit in timing.step_limits] == ["memory", "compute"]
    limit = timing.step_limits[1]
    assert limit.ms == pytest.approx(1000 * 512**3 / timing.peak_multiply_adds_per_second["fp32"])
    assert limit.memory_ms == pytest.approx(1000 * product.bytes / timing.peak_bytes_per_second)


def test_a_trace_has_a_slice_for_each_step(cli, device, tmp_path):
    name = 'a "name" \\ <b>\x1b[2J'
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], name),
        helper.make_node("CumSum", ["h", "axis"], ["y"], "second"),
    ]
    ports = [port(each, "float32", [32, 32]) for each in "xy"]
    model = small_models.write(
        tmp_path / "m.onnx", nodes, ports[:1], ports[1:], w=np.eye(32, dtype="float32"), axis=np.array(1)
    )
    command = ["bench", model, "--device", device, "--seconds", 0.01, "--trace", "trace.json"]
    report = json.loads(cli(*command, "--json").stdout)
    trace = json.loads((tmp_path / "trace.json").read_text())
    slices = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in slices] == [name, "second"]
    assert trace["otherData"]["timestamps"].startswith("measured") == report["is_timeline_measured"]
    for event, step in zip(slices, report["profile"], strict=True):
        assert event["ts"] + event["dur"] == pytest.approx(1000 * step["end_ms"])
        assert step["reached"] == pytest.approx(step[f"{step['bound']}_limit_ms"] / step["ms"])
    assert 0 < report["profile"][0]["end_ms"] < report["profile"][1]["end_ms"]
    assert "\x1b" not in cli(*command).stdout


def test_a_trace_is_written_through_a_link(cli, convnet_engine, tmp_path):
    (tmp_path / "trace.json").write_text("old")
    (tmp_path / "link.json").symlink_to("trace.json")
    cli("bench", convnet_engine, "--seconds", 0.01, "--trace", "link.json")
    assert "traceEvents" in json.loads((tmp_path / "trace.json").read_text())


def test_without_cupti_a_trace_is_a_model(cli, gpu, convnet, tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_CUPTI", str(tmp_path / "absent.so"))
    command = [
        "bench",
        convnet,
        "--device",
        gpu,
        "--effort",
        0,
        "--seconds",
        0.01,
        "--trace",
        "t.json",
        "--json",
    ]
    report = json.loads(cli(*command).stdout)
    assert not report["is_timeline_measured"]
    assert all(step["end_ms"] - step["start_ms"] == pytest.approx(step["ms"]) for step in report["profile"])


def test_a_profiler_sees_the_names_of_steps(cli, binary, gpu, convnet, tmp_path, monkeypatch):
    engine = tenon.build(convnet, device=gpu, effort=0)
    engine.save(tmp_path / "net.tenon")
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(binary.parents[1] / "fakes/libprofiler.so"))
    lines = cli("bench", "net.tenon", "--device", gpu, "--seconds", 0.01).stdout.splitlines()
    ranges = [line.removeprefix("NVTX begin ") for line in lines if line.startswith("NVTX begin ")]
    steps = [" + ".join(f"'{layer}'" for layer in step.layers) for step in engine.describe().steps]
    assert set(ranges) >= {"Tenon replay", *filter(None, steps)}
    assert "'conv' + 'relu'" in ranges
    assert lines.count("NVTX end") == len(ranges)


def test_streams(cli, device, convnet):
    command = ["bench", convnet, "--device", device, "--effort", 0, "--seconds", 0.05, "--streams", 3]
    report = json.loads(cli(*command, "--json").stdout)
    assert report["streams"] == 3
    assert report["runs_per_second"] > 0
    assert "on 3 streams" in cli(*command).stdout


def test_one_stream_runs_at_the_pace_of_its_timings(convnet_engine):
    timing = tenon.load(convnet_engine).bench(**BRIEFLY)
    assert timing.runs_per_second == pytest.approx(1000 / np.mean(timing.compute_ms))


def test_bad_options(cli, convnet_engine):
    engine = tenon.load(convnet_engine)
    for options, message in [
        ({"streams": 0}, "streams: expected 1 to 256, found 0"),
        ({"inputs": {"image": small_models.image().astype("float64")}}, "expected the type fp32, found fp64"),
        ({"inputs": {"image": [1.0]}}, "expected a NumPy array, found list"),
        (
            {"inputs": {"image": small_models.image()}, "shapes": {"image": (1, 3, 5, 8)}},
            "expected the shape",
        ),
    ]:
        with pytest.raises(tenon.BadInputError, match=message):
            engine.bench(**BRIEFLY, **options)
    assert (
        "would replace the model" in cli("bench", convnet_engine, "--trace", convnet_engine, status=2).stderr
    )
    assert "absent" in cli("bench", convnet_engine, "--trace", "absent/trace.json", status=2).stderr


def parse(path, graph):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}'), path)
    return path


def test_a_sequence_is_made_up(device, tmp_path):
    graph = "(seq(float[N, 3]) s) => (float[M, 3] y) { y = ConcatFromSequence<axis = 0>(s) }"
    engine = tenon.build(parse(tmp_path / "m.onnx", graph), device=device, effort=0)
    timing = engine.bench({"s": (12,), "s:shapes": (5, 8)}, **BRIEFLY, streams=2, trace=True)
    assert timing.runs_per_second > 0
    assert not timing.is_timeline_measured
    ran = [step for step in timing.timeline if step.end_ms > 0]
    assert ran
    assert all(before.end_ms == after.start_ms for before, after in itertools.pairwise(ran))


def test_a_sequence_has_its_declared_elements_unless_it_is_given(cli, tmp_path):
    graph = """(seq(float[2, 3]) s, float[3, 4] x) => (float[2, 4] y) {
        i = Constant<value_int = 1>() element = SequenceAt(s, i) y = MatMul(element, x) }"""
    model = parse(tmp_path / "m.onnx", graph)
    assert tenon.build(model).bench(**BRIEFLY, inputs={"s": [np.ones((2, 3), "float32")] * 2}).median_ms > 0
    values, table, _ = json.loads(cli("bench", model, "--seconds", 0.01, "--json").stdout)["inputs"]
    assert values["shape"] == [6 * table["shape"][0]]
    np.save(tmp_path / "values.npy", np.ones(12, "float32"))
    np.save(tmp_path / "table.npy", np.array([[2, 3] + [-1] * 6] * 2))
    cli("bench", model, "--seconds", 0.01, "--input", "s=values.npy", "--input", "s:shapes=table.npy")


def test_a_given_index_is_checked(tmp_path):
    g = Graph()
    engine = tenon.build(g.save(tmp_path / "m.onnx", g.Gather(g.values(5, 4), g.input(2, dtype="int64"))))
    with pytest.raises(tenon.BadInputError, match="out of range"):
        engine.bench(**BRIEFLY, inputs={"x0": np.array([0, 5])})


def test_an_unknown_restriction(cli, convnet, monkeypatch):
    monkeypatch.setenv("TENON_CUDA_RESTRICT", "volta")
    message = cli("bench", convnet, "--device", "cuda", status=2).stderr
    assert "TENON_CUDA_RESTRICT: expected turing, ampere or nothing, found 'volta'" in message
