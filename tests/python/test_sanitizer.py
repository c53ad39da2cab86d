"""NVIDIA's compute-sanitizer on one whole network for each tier of GPU kernels."""

import shutil

import numpy as np
import pytest

import resnet50
import tenon


@pytest.mark.parametrize("tier", ["plain", "portable", "hopper"])
def test_compute_sanitizer_finds_nothing(tier, gpu, resnet, cli, tmp_path):
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        pytest.skip("needs compute-sanitizer, from the CUDA toolkit")
    engine = tenon.build(resnet, device=gpu, precision="fp16", tier=tier, effort=0, strict=True)
    if tier not in {step.tier for step in engine.describe().steps}:
        pytest.skip(f"this GPU has no {tier} tier")
    engine.save(tmp_path / "net.tenon")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32))

    arguments = ["net.tenon", "--device", gpu, "--input", f"{resnet50.INPUT}=x.npy", "--output-dir", "out"]
    for tool in ["memcheck", "synccheck", "racecheck"]:
        report = cli("run", *arguments, through=[sanitizer, "--tool", tool, "--error-exitcode", "9"]).stdout
        assert "SUMMARY: 0 " in report, report
