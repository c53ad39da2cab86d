"""The command line, given good input."""

import json
from pathlib import Path

import numpy as np
import pytest

import peer
import small_models
import tenon
from small_models import image


def read_outputs(folder):
    return {
        name: np.load(folder / f"output_{index}.npy") for index, name in enumerate(["pooled", "features"])
    }


def test_build_then_run(cli, convnet, device, tmp_path):
    built = cli(
        "build", convnet, "--device", device, "--precision", "fp32", "--dim", "batch=1..2..4", "--strict"
    )
    assert "Wrote convnet.tenon" in built.stdout
    np.save(tmp_path / "x.npy", image(3, 7))
    ran = cli("run", "convnet.tenon", "--device", device, "--input", "image=x.npy", "--output-dir", "a/b")
    assert ran.stderr == ""
    peer.assert_matches(read_outputs(tmp_path / "a/b"), convnet, {"image": image(3, 7)})


def test_run_builds_when_it_has_to(cli, convnet, tmp_path):
    np.save(tmp_path / "x.npy", image())
    report = json.loads(cli("run", "--input", "image=x.npy", convnet, "--output-dir", "out", "--json").stdout)
    assert report["outputs"][0] == {
        "name": "pooled",
        "type": "fp32",
        "shape": [2, 4, 1, 1],
        "file": "out/output_0.npy",
    }
    peer.assert_matches(read_outputs(tmp_path / "out"), convnet, {"image": image()})


@pytest.mark.parametrize("inputs", ["--input b=b.npy --input a=a.npy", "--input b=b.npy a=a.npy"])
def test_inputs_go_by_name(cli, tmp_path, inputs):
    a, b = np.random.default_rng(0).standard_normal((2, 4, 3), np.float32)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    model = small_models.difference(tmp_path / "m.onnx")
    cli("run", model, *inputs.split(), "--output-dir", ".")
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), a - b)


def test_names_and_paths_may_hold_separators(cli, tmp_path):
    name = "serving:0=x, y"
    model = small_models.identity(tmp_path / "m.onnx", "float32", ["n"], name)
    np.save(tmp_path / "lr=0.1, é.npy", np.float32([1, 2]))
    cli("run", model, "--shape", f"{name}:2", "--input", f"{name}=lr=0.1, é.npy", "--output-dir", ".")
    assert np.load(tmp_path / "output_0.npy").tolist() == [1, 2]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_every_form_of_npy(cli, convnet, convnet_engine, tmp_path, version, order, dtype):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, image().astype(dtype, order=order), version)
    cli("run", convnet_engine, "--input", "image=x.npy", "--output-dir", ".")
    peer.assert_matches(read_outputs(tmp_path), convnet, {"image": image()})


@pytest.mark.parametrize(
    "values",
    [np.float16([1.5, -2]), np.array(2**40 + 1), np.array([[True], [False]]), np.zeros((0, 3), np.uint8)],
    ids=lambda values: str(values.dtype),
)
def test_types_and_ranks_pass_through(cli, tmp_path, values):
    np.save(tmp_path / "x.npy", values)
    model = small_models.identity(tmp_path / "m.onnx", values.dtype, values.shape)
    cli("run", model, "--input", "x=x.npy", "--output-dir", ".")
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), values, strict=True)


def test_build_json(cli, convnet, tmp_path):
    options = ["--shape", "image:1x3x4x8..2x3x6x8..4x3x9x8", "--precision", "fp16", "--io-type", "image:fp16"]
    report = json.loads(cli("build", convnet, "-o", "e.bin", "--json", "--verbose", *options).stdout)
    assert report["precision"] == "fp16"
    assert report["inputs"] == [
        {"name": "image", "type": "fp16", "dims": ["batch", "3", "height", "8"], "shape": [2, 3, 6, 8]}
    ]
    assert report["file_bytes"] == (tmp_path / "e.bin").stat().st_size
    assert report["checks"][0]["shapes"] == {"image": [2, 3, 6, 8]}
    assert "fp16 engine on cpu" in cli("inspect", "e.bin").stdout


def test_inspect(cli, convnet_engine):
    size = ["--dim", "batch=3", "--dim", "height=10"]
    report = json.loads(cli("inspect", convnet_engine, *size, "--json").stdout)
    assert [(layer["name"], layer["op"], layer["precision"]) for layer in report["layers"]] == [
        ("conv", "Conv", "fp32"),
        ("relu", "Relu", "fp32"),
        ("mix", "Conv", "fp32"),
        ("pool", "GlobalAveragePool", "fp32"),
    ]
    assert (report["parameters"], report["multiply_adds"]) == (512, 3 * 10 * 8 * 496)

    text = cli("inspect", convnet_engine, *size).stdout
    for expected in [
        "3x3x10x8",
        "GlobalAveragePool",
        "119.04 k",
        report["steps"][0]["tactic"],
        "Activations",
    ]:
        assert expected in text


def test_bench(cli, convnet, device):
    command = [
        "bench",
        convnet,
        "--device",
        device,
        "--shape",
        "image:2x3x5x8",
        "--seconds",
        0.02,
        "--profile",
    ]
    report = json.loads(cli(*command, "--json").stdout)
    assert (
        0
        < report["min_ms"]
        <= report["median_ms"]
        <= report["p90_ms"]
        <= report["p99_ms"]
        <= report["max_ms"]
    )
    assert {name for step in report["profile"] for name in step["layers"]} == {"conv", "relu", "mix", "pool"}
    assert all(step["ms"] > 0 for step in report["profile"])
    assert "conv, relu" in cli(*command).stdout


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    model = small_models.identity(tmp_path / "m.onnx", "float32", name="x\x1b[2J")
    assert "\x1b" not in cli("inspect", model).stdout
    assert "\x1b" not in cli("inspect", model, "--shape", "z:1", status=2).stderr


def test_the_automatic_device_says_what_it_chose(cli, convnet, monkeypatch):
    monkeypatch.delenv("TENON_DEVICE")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = cli("inspect", convnet, "--json")
    assert json.loads(result.stdout)["device"] == "cpu"
    assert "no GPU is usable" in result.stderr


def test_version_and_help(cli):
    version, library = cli("--version").stdout.splitlines()
    assert version == f"tenon {tenon.__version__}"
    assert Path(library).is_file()
    assert "--precision" in cli("build", "--help").stdout
