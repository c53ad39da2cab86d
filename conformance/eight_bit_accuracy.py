"""Measures what INT8 and FP8 cost trained models, on inputs that they were not calibrated on.

It exits with 1 if a figure misses its target. ResNet-50 and DistilBERT come from Hugging Face.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image
from safetensors.numpy import load_file

import detections
import distilbert
import resnet50
import tenon
from detections import Rows

Arrays = dict[str, NDArray[Any]]
Photos = Sequence[Image.Image]
Detect = Callable[[Image.Image, float], Rows]
Detectors = tuple[Detect, Detect, tenon.Engine]  # In fp32 and in int8, and the engine of the second.

TRUE_SCORE, FOUND_SCORE, IOU = 0.3, 0.05, 0.45
CALIBRATION_CROPS, TEST_CROPS = 64, 500
CALIBRATION_SENTENCES, TEST_SENTENCES = 32, 200
NO_TOLERANCE = 100


def share_in(precision: str, engine: tenon.Engine, ops: Sequence[str]) -> tuple[int, int]:
    """Of the layers with those ops and constant weights."""
    layers = [layer for layer in engine.describe().layers if layer.op in ops and layer.parameters > 0]
    return sum(layer.precision == precision for layer in layers), len(layers)


def crops(photos: Photos, count: int) -> Iterator[Arrays]:
    """Squares of at least half the shorter side, normalised for ImageNet."""
    random = np.random.default_rng(0)
    for number in range(count):
        photo = photos[number % len(photos)]
        side = random.uniform(0.5, 1) * min(photo.size)
        left, top = (random.uniform(0, size - side) for size in photo.size)
        pixels = np.asarray(photo.resize((224, 224), box=(left, top, left + side, top + side))) / 255
        normalised = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        yield {resnet50.INPUT: np.array([normalised.transpose(2, 0, 1)], np.float32)}


def quantized_by_onnx_runtime(model: Path, samples: Iterator[Arrays]) -> Any:
    """Static and per channel. Its fused kernels saturate on AVX2, so the session leaves the nodes apart."""

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Arrays | None:
            return next(samples, None)

    folded, quantized = model.with_stem("folded"), model.with_stem("quantized")
    quantization.quant_pre_process(model, folded, skip_symbolic_shape=True)
    quantization.quantize_static(folded, quantized, Reader(), per_channel=True)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(quantized, options)


class Trials:
    """Each method prints its figures, and returns whether they meet the target."""

    def __init__(self, models: Path, folder: Path, device: str, options: dict[str, Any]) -> None:
        self.models, self.folder, self.device, self.options = models, folder, device, options
        files = sorted(path for path in (models / "images").rglob("*") if path.suffix in (".jpg", ".png"))
        photos = [Image.open(file).convert("RGB") for file in files]
        self.seen, self.unseen = photos[1::2], photos[::2]

    def builds(self, precision: str, data: Any) -> list[dict[str, Any]]:
        """The options for fp32, and for that precision."""
        own = {"device": self.device, "precision": precision, "data": data, **self.options}
        return [{"device": self.device, "precision": "fp32", "effort": 0}, own]

    def compare_detections(self, name: str, calibrated_on: Callable[[Photos], Detectors]) -> bool:
        """Each half of the photos is tried after calibrating on the other, since either holds few objects."""
        truths, found, has_enough_layers = [], [], True
        for seen, unseen in ((self.seen, self.unseen), (self.unseen, self.seen)):
            exact, narrow, engine = calibrated_on(seen)
            truths += [exact(photo, TRUE_SCORE) for photo in unseen]
            found += [narrow(photo, FOUND_SCORE) for photo in unseen]
            in_int8, layers = share_in("int8", engine, ["Conv", "convolutional"])
            has_enough_layers &= 2 * in_int8 >= layers
            print(
                f"{name}, {len(unseen)} photos: "
                f"AP50 {detections.pooled_ap50(truths[-len(unseen) :], found[-len(unseen) :]):.1f}, "
                f"{in_int8} of {layers} convolutions in int8"
            )
        ap50 = detections.pooled_ap50(truths, found)
        print(f"{name}: AP50 {ap50:.1f} on {sum(map(len, truths))} objects")
        return ap50 >= 93 and has_enough_layers

    def detector(self, model: Path) -> bool:
        def rows_of(detector: tenon.Detector) -> Detect:
            return lambda photo, score: np.array(
                [
                    (*each.box, each.score, each.class_id)
                    for each in detector.detect(np.array(photo), score=score, iou=IOU)[0]
                ]
            ).reshape(-1, 6)

        def calibrated_on(photos: Photos) -> Detectors:
            data = [{"image": np.array(photo)} for photo in photos]
            exact, narrow = (tenon.Detector(model, **options) for options in self.builds("int8", data))
            return rows_of(exact), rows_of(narrow), narrow.engine

        return self.compare_detections(model.stem, calibrated_on)

    def yolox_nano(self) -> bool:
        return self.detector(self.models / "onnx/yolox_nano.onnx")

    def yolo_fastest(self) -> bool:
        return self.detector(self.models / "darknet/yolo-fastest-1.1.cfg")

    def fastestdet(self) -> bool:
        def inputs_of(photo: Image.Image) -> Arrays:
            pixels = np.asarray(photo.resize((352, 352), Image.Resampling.BOX))[..., ::-1] / 255
            return {"input.1": np.array([pixels.transpose(2, 0, 1)], np.float32)}

        def rows_of(engine: tenon.Engine) -> Detect:
            return lambda photo, score: detections.decode_fastestdet(
                engine.run(inputs_of(photo))["758"], score, IOU
            )

        def calibrated_on(photos: Photos) -> Detectors:
            builds = self.builds("int8", map(inputs_of, photos))
            exact, narrow = (tenon.build(self.models / "onnx/fastestdet.onnx", **each) for each in builds)
            return rows_of(exact), rows_of(narrow), narrow

        return self.compare_detections("fastestdet", calibrated_on)

    def resnet50(self) -> bool:
        weights = load_file(hf_hub_download("microsoft/resnet-50", "model.safetensors"))
        model = self.folder / "resnet50.onnx"
        resnet50.write_onnx(model, lambda name, shape: weights[name].reshape(shape))
        builds = self.builds("int8", crops(self.seen, CALIBRATION_CROPS))
        exact, narrow = (tenon.build(model, **options) for options in builds)
        peer = quantized_by_onnx_runtime(model, crops(self.seen, CALIBRATION_CROPS))
        agreements = np.zeros(2)
        for crop in crops(self.unseen, TEST_CROPS):
            logits = np.concatenate([narrow.run(crop)[resnet50.OUTPUT], peer.run(None, crop)[0]])
            agreements += logits.argmax(1) == exact.run(crop)[resnet50.OUTPUT].argmax()
        own, theirs = 100 * agreements / TEST_CROPS
        in_int8, layers = share_in("int8", narrow, ["Conv"])
        print(
            f"resnet50: keeps the top class for {own:.1f}%, and ONNX Runtime for {theirs:.1f}%, "
            f"{in_int8} of {layers} convolutions in int8"
        )
        return bool(own >= theirs - 1 and in_int8 == layers)

    def distilbert(self, precision: str = "fp8") -> bool:
        model = self.folder / "distilbert.onnx"
        distilbert.write_onnx(model, load_file(hf_hub_download(distilbert.REPOSITORY, "model.safetensors")))
        pieces = Path(hf_hub_download(distilbert.REPOSITORY, "vocab.txt")).read_text("utf-8").split("\n")
        vocabulary = {piece: number for number, piece in enumerate(pieces)}
        sentences = distilbert.reviews(CALIBRATION_SENTENCES + TEST_SENTENCES)
        inputs = [
            {distilbert.INPUT: np.array([distilbert.tokens_of(sentence, vocabulary)])}
            for sentence in sentences
        ]
        builds = self.builds(precision, inputs[TEST_SENTENCES:])
        # Near the border both logits are small, and so any usual tolerance would exempt most layers.
        builds[1]["tolerance"] = builds[1]["tolerance"] or NO_TOLERANCE
        engines = [tenon.build(model, dims={"tokens": (2, 16, 32)}, **options) for options in builds]
        exact, narrow = (
            np.array([engine.run(each)[distilbert.OUTPUT].argmax() for each in inputs[:TEST_SENTENCES]])
            for engine in engines
        )
        agreement = 100 * np.mean(exact == narrow)
        in_8_bits, layers = share_in(precision, engines[1], ["MatMul"])
        print(
            f"distilbert: agrees on {agreement:.1f}% of sentences, of which {exact.mean():.0%} are positive, "
            f"{in_8_bits} of {layers} products in {precision}"
        )
        return bool(agreement >= 97 and in_8_bits == layers)

    def distilbert_int8(self) -> bool:
        return self.distilbert("int8")


def main() -> int:
    names = ["yolox_nano", "fastestdet", "yolo_fastest", "resnet50", "distilbert", "distilbert_int8"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder with manifest.json")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--calibration", default="mse")
    parser.add_argument("--tolerance", type=float)
    parser.add_argument("--effort", type=int, default=2)
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(name)s: %(message)s")
    logging.getLogger("tenon").setLevel(logging.DEBUG if arguments.verbose else logging.WARNING)
    options = {name: getattr(arguments, name) for name in ("calibration", "tolerance", "effort")}
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(arguments.models, Path(folder), arguments.device, options)
        missed = [name for name in arguments.only if not getattr(trials, name)()]
    if missed:
        print("Missed their targets:", ", ".join(missed))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
