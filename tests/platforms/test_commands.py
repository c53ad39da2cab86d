"""The commands for Windows under Wine, and for aarch64 under QEMU."""

import functools
import itertools
import json

import numpy as np
import pytest

import peer
from detections import overlaps
from trained_models import TrainedModel

MODELS = [
    "fastestdet",
    "mnist",
    "squeezenet_fp16",
    "super_resolution_x3",
    "ultraface_rfb_320",
    "yolox_nano",
    "yunet_n_dynamic",
]
YUNET_SHAPES = [(1, 3, 320, 320), (2, 3, 96, 160), (1, 3, 480, 640)]


@functools.cache
def engine_of(system, model):
    engine = system.place(model).with_suffix(f".{system.name}.tenon")
    # Under QEMU, timing tactics takes long and says nothing.
    effort = 0 if system.name == "arm" else 2
    options = ["--precision", "fp32", "--strict", "--effort", effort]
    system.tenon("build", system.folder / model.name, *options, "-o", engine)
    return engine


@pytest.mark.parametrize("name", MODELS)
def test_a_trained_model_matches_onnx_runtime(system, name, models):
    model = TrainedModel(models, name)
    engine = engine_of(system, model.path)
    most = peer.limit("fp32", stored_in_fp16="fp16" in name)
    for shape in YUNET_SHAPES if "dynamic" in name else [None]:
        inputs = model.photos(shape) if model.takes_photos else model.noise()
        expected = peer.run(model.path, inputs)
        outputs, _ = system.run(engine, inputs, expected, "--no-rebuild")
        print(f"{system.name}, {name}: error {peer.assert_close(outputs, expected, most):.1e}")


@pytest.mark.parametrize(("builder", "runner"), list(itertools.permutations(["native", "windows", "arm"], 2)))
@pytest.mark.parametrize("name", ["mnist", "fastestdet"])
def test_an_engine_runs_on_another_system(builder, runner, name, systems, models):
    builder, runner, model = systems(builder), systems(runner), TrainedModel(models, name)
    engine, inputs = engine_of(builder, model.path), model.noise()
    expected = peer.run(model.path, inputs)
    at_home, _ = builder.run(engine, inputs, expected)
    abroad, messages = runner.run(runner.place(engine), inputs, expected)
    errors = [peer.assert_close(abroad, each, peer.limit("fp32")) for each in (at_home, expected)]
    # From what the builder gives, and from ONNX Runtime.
    how = "rebuilt" if "rebuil" in messages else "as it is"
    print(f"{name}, {builder.name} to {runner.name}, {how}: error {errors[0]:.1e}, {errors[1]:.1e}")


def rows_of(boxes):
    return np.array([[*box["box"], box["score"], box["class_id"]] for box in boxes])


def test_detect_finds_the_expected_boxes(system, models):
    cases = json.loads((models / "expected.json").read_text())["detectors"]
    (case,) = (each for each in cases if "yolox_nano" in each["model"])
    files = [system.place(models / name) for name in (case["model"], "images/dog.jpg")]
    options = ["--score", case["score_threshold"], "--iou", case["nms_iou"], "--effort", 0, "--json"]
    boxes = json.loads(system.tenon("detect", *files, *options, "--output-dir", "boîtes").stdout)
    assert {box["image"] for box in boxes} == {system.path(files[1])}
    assert (system.folder / "boîtes/dog.jpg").is_file()
    found, expected = rows_of(boxes), rows_of(case["detections"]["images/dog.jpg"])
    assert len(found) == len(expected)
    for box in expected:
        shares = overlaps(box, found)
        apart = abs(found[shares.argmax(), 4] - box[4])
        print(f"{system.name}, class {box[5]:.0f}: IoU {shares.max():.4f}, scores {apart:.4f} apart")
        assert shares.max() >= 0.85
        assert apart <= 0.05


def test_trtexec_reads_and_writes_files(system, models):
    model = TrainedModel(models, "mnist")
    ((name, array),) = model.noise().items()
    array.tofile(raw := system.folder / "entrée.bin")
    result = system.folder / "sortie.json"
    files = {"onnx": system.path(system.place(model.path)), "loadInputs": f"{name}:{system.path(raw)}"}
    flags = [f"--{flag}={value}" for flag, value in (files | {"exportOutput": system.path(result)}).items()]
    log = system.tenon(*flags, "--duration=0", "--warmUp=0", program="tenon-trtexec").stdout
    assert "&&&& PASSED" in log
    (output,), (expected,) = json.loads(result.read_text()), peer.run(model.path, {name: array}).values()
    assert peer.error(np.array(output["values"]), expected.ravel()) <= peer.limit("fp32")


def test_an_absent_file_or_gpu_is_named(system, models):
    absent = system.folder / "modèle absent.onnx"
    assert system.path(absent) in system.tenon("build", absent, status=2).stderr
    model = models / "onnx/mnist.onnx"
    refusal = system.tenon("build", system.place(model), "--device", "cuda", status=3).stderr
    assert ("nvcuda.dll" if system.name == "windows" else "libcuda.so.1") in refusal
