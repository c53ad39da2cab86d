"""Whole networks against ONNX Runtime, through a saved and reloaded engine."""

import json

import numpy as np
import pytest
from PIL import Image

import peer
import resnet50
import tenon

STATIC_MODELS = [
    "yolox_nano",
    "fastestdet",
    "squeezenet_fp16",
    "ultraface_rfb_320",
    "super_resolution_x3",
    "mnist",
]


def reloaded(model, folder, target, **options):
    path = folder / "engine.tenon"
    tenon.build(model, **target, **options).save(path)
    engine = tenon.load(path, device=target["device"])
    path.unlink()
    return engine


def check(engine, model, inputs, sample):
    precision = engine.describe().precision
    most = peer.limit(precision, stored_in_fp16=any(array.dtype == np.float16 for array in inputs.values()))
    error = peer.assert_matches(engine.run(inputs), model, inputs, most)
    print(f"{model.stem}, {engine.device}, {precision}, {sample}: error {error:.1e}, limit {most:.0e}")


class TrainedModel:
    """A model of the shared folder, with inputs as its manifest describes them."""

    def __init__(self, shared, name):
        self._folder = shared / "models"
        entries = json.loads((self._folder / "manifest.json").read_bytes())["onnx"]
        (entry,) = [entry for entry in entries if entry["file"] == f"onnx/{name}.onnx"]
        self.path = self._folder / entry["file"]
        (self.input,) = entry["inputs"]
        self._recipe = entry.get("preprocessing")

    def _pixels(self, name, height, width):
        order = self._recipe["channel_order"]
        photo = Image.open(self._folder / "images" / name).convert("RGB" if order in ("RGB", "BGR") else "L")
        pixels = np.atleast_3d(photo.resize((width, height)))[..., :: -1 if order == "BGR" else 1]
        scaled = pixels.astype(np.float64) * self._recipe["scale"]
        return ((scaled - self._recipe["mean"]) / self._recipe["std"]).transpose(2, 0, 1)

    def photos(self, shape):
        batch, _, height, width = shape
        return self._feed(
            [self._pixels(name, height, width) for name in ["astronaut.png", "dog.jpg"][:batch]]
        )

    def noise(self, shape):
        return self._feed(np.random.default_rng(0).uniform(*self.input["range"], shape))

    def _feed(self, values):
        return {self.input["name"]: np.ascontiguousarray(values, self.input["dtype"])}


@pytest.mark.parametrize("name", STATIC_MODELS)
def test_trained_model_matches(name, target, shared, tmp_path, caplog):
    model = TrainedModel(shared, name)
    engine = reloaded(model.path, tmp_path, target)
    assert "rebuilding" not in caplog.text
    check(engine, model.path, model.photos(model.input["shape"]), "photo")
    check(engine, model.path, model.noise(model.input["shape"]), "noise")


def test_quantized_model_matches(target, shared, tmp_path):
    model = TrainedModel(shared, "retinaface_qdq_int8")
    engine = reloaded(model.path, tmp_path, target)
    inputs = model.noise(model.input["shape"])
    print(f"error {peer.assert_matches(engine.run(inputs), model.path, inputs, peer.QUANTIZED_LIMIT):.1e}")


def test_one_yunet_engine_matches_at_three_sizes(target, shared, tmp_path, caplog):
    model = TrainedModel(shared, "yunet_n_dynamic")
    engine = reloaded(model.path, tmp_path, target)
    assert "rebuilding" not in caplog.text
    for shape in [(1, 3, 320, 320), (2, 3, 96, 160), (1, 3, 480, 640)]:
        check(engine, model.path, model.photos(shape), f"photos {shape}")


def test_resnet50_matches_in_a_tight_arena_that_it_allocates_once(target, resnet, tmp_path):
    engine = reloaded(resnet, tmp_path, target)
    first, second = np.random.default_rng(0).standard_normal((2, 1, 3, 224, 224), np.float32)
    check(engine, resnet, {resnet50.INPUT: first}, "noise")
    allocations = engine.allocations
    check(engine, resnet, {resnet50.INPUT: second * 2 + 1}, "brighter noise")
    assert engine.allocations == allocations > 0

    memory = engine.describe().memory
    print(
        f"arena {memory.arena_bytes} bytes, {memory.arena_bytes / memory.live_bytes:.2f} times the live bytes"
    )
    assert memory.arena_bytes <= 1.3 * memory.live_bytes
    # The most that the source model holds at once: two 256x56x56 tensors and their sum, in FP32.
    assert memory.live_bytes <= 3 * 256 * 56 * 56 * 4
