"""A folder of trained models, with inputs as its manifest.json describes them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Arrays = dict[str, NDArray[Any]]


def _entries(folder: Path) -> dict[str, Any]:
    manifest = json.loads((folder / "manifest.json").read_bytes())
    return {Path(entry["file"]).stem: entry for entry in manifest["onnx"]}


def model_names(folder: Path) -> list[str]:
    return sorted(_entries(folder))


class TrainedModel:
    def __init__(self, folder: Path, name: str) -> None:
        entry = _entries(folder)[name]
        self.path: Path = folder / entry["file"]
        self._folder = folder
        self._inputs = entry["inputs"]
        self._recipe = entry.get("preprocessing")

    @property
    def shapes(self) -> dict[str, list[int]]:
        return {port["name"]: port["shape"] for port in self._inputs}

    @property
    def takes_photos(self) -> bool:
        return self._recipe is not None

    def noise(self) -> Arrays:
        random = np.random.default_rng(0)
        return {
            port["name"]: np.array(
                random.uniform(port["range"][0], port["range"][1], port["shape"]), port["dtype"]
            )
            for port in self._inputs
        }

    def photos(self, shape: Sequence[int] | None = None) -> Arrays:
        """With one photo, or two, as the first input."""
        port = self._inputs[0]
        batch, _, height, width = shape or port["shape"]
        pixels = [self._pixels(name, height, width) for name in ["astronaut.png", "dog.jpg"][:batch]]
        return self.noise() | {port["name"]: np.ascontiguousarray(pixels, port["dtype"])}

    def _pixels(self, name: str, height: int, width: int) -> Any:
        order = self._recipe["channel_order"]
        photo = Image.open(self._folder / "images" / name).convert("RGB" if order in ("RGB", "BGR") else "L")
        pixels = np.atleast_3d(np.array(photo.resize((width, height))))[..., :: -1 if order == "BGR" else 1]
        scaled = pixels.astype(np.float64) * self._recipe["scale"]
        return ((scaled - self._recipe["mean"]) / self._recipe["std"]).transpose(2, 0, 1)
