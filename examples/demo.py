"""Builds an engine from a trained ResNet-50, and classifies a photo with it."""

import argparse
import json
import logging
import time
from pathlib import Path

import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import resnet50
import tenon

REPOSITORY = "microsoft/resnet-50"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def trained_weights() -> resnet50.Weights:
    tensors = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    return lambda name, shape: tensors[name].reshape(shape)


def preprocess(photo: Image.Image) -> NDArray[np.float32]:
    """The central 224 of 256 pixels, normalised, as a batch of one."""
    square = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (256, 256), Image.Resampling.BICUBIC)
    pixels = np.asarray(ImageOps.crop(square, 16)) / 255
    normalised = (pixels - IMAGENET_MEAN) / IMAGENET_STD
    return np.array([normalised.transpose(2, 0, 1)], np.float32)


def print_labels(logits: NDArray[np.float32]) -> None:
    odds = np.exp(logits - logits.max())
    labels = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())["id2label"]
    for index in np.argsort(-logits)[:5]:
        print(f"  {odds[index] / odds.sum():6.1%}  {labels[str(index)]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, nargs="?", help="default: scikit-image's photo of a cat")
    parser.add_argument("--folder", type=Path, default=Path("build/demo"), help="for the model and engine")
    parser.add_argument("--precision", choices=("fp32", "tf32", "fp16"), default="tf32")
    arguments = parser.parse_args()
    photo = Image.open(arguments.photo) if arguments.photo else Image.fromarray(skimage.data.chelsea())
    logging.basicConfig(format="%(name)s: %(message)s")
    logging.getLogger("tenon").setLevel(logging.INFO)

    arguments.folder.mkdir(parents=True, exist_ok=True)
    model, engine_file = arguments.folder / "resnet50.onnx", arguments.folder / "resnet50.tenon"
    print(f"Writing {model} from Hugging Face's {REPOSITORY}", flush=True)
    resnet50.write_onnx(model, trained_weights())

    print(f"Building {engine_file}", flush=True)
    start = time.perf_counter()
    tenon.build(model, precision=arguments.precision).save(engine_file)
    build_seconds = time.perf_counter() - start

    engine = tenon.load(engine_file)
    print(f"\n{arguments.photo or 'The photo of a cat from scikit-image'} shows:")
    print_labels(engine.run({resnet50.INPUT: preprocess(photo)})[resnet50.OUTPUT][0])

    about = engine.describe()
    error = max(output.relative_l2 for check in about.checks for output in check.outputs)
    print(f"\nEngine   {about.precision} on {about.device_name}, built in {build_seconds:.1f} s")
    print(f"Error    {error:.1e} (relative L2 against {about.checks[0].reference})")
    print(f"Latency  {engine.bench().median_ms:.2f} ms (median, batch 1)")


if __name__ == "__main__":
    main()
