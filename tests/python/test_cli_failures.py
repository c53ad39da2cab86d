"""The command line, given bad input: one message that names the cause, the right status, and nothing lost."""

import os
import pty
import shutil
import signal
import subprocess

import numpy as np
import pytest
from onnx import helper

import small_models
from small_models import image, port


@pytest.fixture
def fails(cli):
    def check(*arguments, naming, status=2, **options):
        result = cli(*arguments, status=status, **options)
        assert result.stdout == ""
        assert result.stderr.count("tenon: error: ") == 1
        message = result.stderr.partition("tenon: error: ")[2]
        assert [part for part in naming if part not in message] == [], message

    return check


def one_path_model(path, *nodes, **weights):
    return small_models.write(
        path, nodes, [port("x", "float32", [2, 3])], [port("y", "float32", None)], **weights
    )


@pytest.mark.parametrize("command", ["build", "bench", "inspect"])
@pytest.mark.parametrize("name", ["absent.onnx", "absent.tenon"])
def test_missing_model(fails, command, name):
    fails(command, name, naming=[name, "No such file"])


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_truncated_files(fails, convnet, convnet_engine, tmp_path, kept):
    for whole in (convnet, convnet_engine):
        contents = whole.read_bytes()
        (tmp_path / whole.name).write_bytes(contents[: int(len(contents) * kept)])
        fails("inspect", whole.name, naming=[whole.name])


def test_things_that_are_no_model(fails, tmp_path):
    (tmp_path / "page.onnx").write_text("<!DOCTYPE html><title>404</title>")
    fails("build", "page.onnx", naming=["page.onnx", "ONNX"])
    (tmp_path / "folder.onnx").mkdir()
    fails("build", "folder.onnx", naming=["folder.onnx"])


def test_invalid_node(fails, tmp_path):
    node = helper.make_node("MatMul", ["x", "w"], ["y"], "projection")
    model = one_path_model(tmp_path / "m.onnx", node, w=np.ones((7, 5), np.float32))
    fails("build", model.name, naming=["m.onnx", "projection", "3", "7"])


def test_node_with_an_undefined_input(fails, tmp_path):
    model = one_path_model(tmp_path / "m.onnx", helper.make_node("Add", ["x", "ghost"], ["y"], "sum"))
    fails("build", model.name, naming=["m.onnx", "sum", "ghost"])


def test_all_unknown_operators_are_listed_at_once(fails, tmp_path):
    model = one_path_model(
        tmp_path / "m.onnx",
        helper.make_node("Frobnicate", ["x"], ["a"], "first"),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Twiddle", ["b"], ["y"], "second"),
    )
    fails("build", model.name, naming=["m.onnx", "Frobnicate", "first", "Twiddle", "second"])


@pytest.mark.parametrize("source", ["convnet", "convnet_engine"])
@pytest.mark.parametrize(
    ("name", "values", "naming"),
    [
        pytest.param("picture", image(), ["'picture'", "'image'"], id="name"),
        pytest.param("image", image().astype(np.float64), ["'image'", "fp32", "fp64"], id="type"),
        pytest.param(
            "image", image()[..., :7], ["'image'", "[batch, 3, height, 8]", "[2, 3, 5, 7]"], id="shape"
        ),
        pytest.param("image", image()[0], ["'image'", "[batch, 3, height, 8]", "[3, 5, 8]"], id="rank"),
    ],
)
def test_wrong_input(fails, request, tmp_path, source, name, values, naming):
    model = request.getfixturevalue(source)
    np.save(tmp_path / "x.npy", values)
    fails("run", model, "--input", f"{name}=x.npy", "--output-dir", "out", naming=[model.name, *naming])
    assert list(tmp_path.glob("out/*")) == []


def test_missing_input(fails, convnet_engine):
    fails("run", convnet_engine, "--output-dir", "out", naming=[convnet_engine.name, "'image' is missing"])


def test_bad_npy_files(fails, convnet_engine, tmp_path):
    np.save(tmp_path / "whole.npy", image())
    (tmp_path / "cut.npy").write_bytes((tmp_path / "whole.npy").read_bytes()[:-4])
    (tmp_path / "headless.npy").write_bytes((tmp_path / "whole.npy").read_bytes()[:20])
    np.save(tmp_path / "text.npy", np.array(["a"]))
    np.savez(tmp_path / "archive.npz", image=image())
    for name, cause in {
        "absent.npy": "No such file",
        "cut.npy": "expected 960 bytes of data for fp32 [2, 3, 5, 8], found 956",
        "headless.npy": "ends within its header",
        "text.npy": "'<U1'",
        "archive.npz": "expected a .npy file",
    }.items():
        fails("run", convnet_engine, "--input", f"image={name}", "--output-dir", "out", naming=[name, cause])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--precision fp4", "fp4"),
        ("--effort 4", "--effort"),
        ("--device tpu", "'tpu'"),
        ("--tolerance -1", "positive"),
        ("--shape image", "NAME:1x3x224x224"),
        ("--shape image:1x3xHx8", "found 'H'"),
        ("--shape image:1x3x4x8..2x3x4x8", "MIN..OPT..MAX"),
        ("--dim batch=4..2..1", "4..2..1"),
        ("--dim width=8", "'width'"),
        ("--dim batch=1 --dim batch=2", "twice"),
        ("--io-type image:int8", "'int8'"),
        ("--fast", "--fast"),
        ("-o absent/e.tenon", "absent/e.tenon"),
    ],
)
def test_bad_options(fails, convnet, options, cause):
    fails("build", convnet, *options.split(), naming=[cause])


@pytest.mark.parametrize(
    "options", ["--precision fp16", "--effort 3", "--dim batch=1..2..3", "--dim batch=5"]
)
def test_options_that_a_built_engine_cannot_obey(fails, convnet_engine, options):
    fails("inspect", convnet_engine, *options.split(), naming=[convnet_engine.name])


def test_a_command_is_needed(fails):
    fails(naming=["expected a command"])


def test_an_engine_never_replaces_its_model(fails, convnet, tmp_path):
    shutil.copy(convnet, tmp_path / "m.onnx")
    fails("build", "m.onnx", "-o", "./m.onnx", naming=["its own model"])
    assert (tmp_path / "m.onnx").read_bytes() == convnet.read_bytes()


def test_cuda_without_a_gpu(fails, convnet, convnet_engine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for model in (convnet, convnet_engine):
        fails("inspect", model, "--device", "cuda", status=3, naming=["cannot use the device cuda: "])


@pytest.fixture
def precious(convnet_engine, tmp_path):
    """An engine file, which must be unchanged and alone in its folder at the end of the test."""
    (tmp_path / "engines").mkdir()
    path = tmp_path / "engines/old.tenon"
    shutil.copy(convnet_engine, path)
    yield path
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == convnet_engine.read_bytes()


def test_a_failed_build_keeps_the_old_engine(fails, precious, tmp_path):
    model = one_path_model(tmp_path / "m.onnx", helper.make_node("Frobnicate", ["x"], ["y"]))
    fails("build", model, "-o", precious, naming=["Frobnicate"])


def test_a_failed_write_keeps_the_old_engine(fails, precious, convnet):
    limited = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=1000"]
    fails("build", convnet, "-o", precious, status=3, naming=["old.tenon", "too large"], through=limited)


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_build_interrupted_at_its_progress_bar_keeps_the_old_engine(binary, precious, resnet, interruption):
    terminal, its_end = pty.openpty()
    # A background job would pass on its disregard for SIGINT.
    command = ["env", "--default-signal=INT", binary, "build", resnet, "-o", precious]
    with subprocess.Popen(command, stderr=its_end) as process:
        os.close(its_end)
        shown = b""
        while b"[#" not in shown and b"[ " not in shown:
            shown += os.read(terminal, 4096)
        process.send_signal(interruption)
    os.close(terminal)
    assert process.returncode == -interruption
