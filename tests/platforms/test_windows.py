"""The wheel for Windows, and what needs other processes, which QEMU cannot start."""

import json
from pathlib import Path

import numpy as np
import pytest

import peer
from systems import ROOT, newest_package
from trained_models import TrainedModel


@pytest.fixture(scope="module")
def windows(systems):
    return systems("windows")


@pytest.fixture(scope="module")
def installed(windows):
    """Starts a program of a virtual environment, in which pip has installed the wheel."""
    wheel = newest_package("*-win_amd64.whl", "windows")
    venv = windows.folder / "venv"
    base = ROOT / "build/windows-python"
    windows.start(base / "python.exe", "-m", "venv", "--system-site-packages", "--without-pip", venv)

    def start(program, *arguments, status=0):
        # conda's NumPy finds its BLAS only on the path, as an activated environment has it.
        path = windows.path(base / "Library/bin")
        return windows.start(venv / "Scripts" / program, *arguments, status=status, WINEPATH=path)

    start("python.exe", "-m", "pip", "install", "--no-index", "--no-compile", wheel)
    return start


@pytest.mark.parametrize("interface", ["tenon", "tensorrt"])
def test_the_wheel_builds_and_runs_a_model(interface, installed, windows, models):
    model = TrainedModel(models, "fastestdet")
    inputs = model.photos()
    given, result = windows.folder / "given.npy", windows.folder / f"{interface}.npy"
    np.save(given, *inputs.values())
    script = Path(__file__).with_name("wheel_user.py")
    installed("python.exe", script, interface, windows.place(model.path), given, result)
    expected = peer.run(model.path, inputs)
    error = peer.assert_close(dict.fromkeys(expected, np.load(result)), expected, peer.limit("fp32"))
    print(f"windows, the wheel through {interface}: error {error:.1e}")


def test_the_commands_of_the_wheel_keep_their_status(installed):
    assert "site-packages\\tenon\\bin\\libtenon.dll" in installed("tenon.exe", "--version").stdout
    assert "absent.onnx" in installed("tenon.exe", "build", "absent.onnx", status=2).stderr


@pytest.fixture
def with_nvrtc(windows):
    """NVIDIA's wheel, as if it were installed beside Tenon."""
    link = windows.folder / "nvidia"
    link.symlink_to(ROOT / "build/windows-python/Lib/site-packages/nvidia")
    yield windows
    link.unlink()


def test_the_doctor_finds_nvrtc_and_tries_an_engine(with_nvrtc):
    report = json.loads(with_nvrtc.tenon("doctor", "--json").stdout)
    assert report["system"].startswith("Windows ")
    assert [finding["code"] for finding in report["findings"]] == ["no_driver"]
    assert [trial["device"] for trial in report["trials"]] == ["cpu"]
    ((nvrtc,),) = (each["copies"] for each in report["components"] if each["name"] == "NVRTC")
    assert nvrtc["path"].endswith("nvrtc64_130_0.dll")
    assert nvrtc["version"] == "13.0"


def test_kernels_compile_for_an_absent_card(with_nvrtc, models):
    model = with_nvrtc.place(models / "onnx/mnist.onnx")
    with_nvrtc.tenon(
        "build", model, "--target", "sm_86", "--precision", "fp16", "--strict", "-o", "gpu.tenon"
    )
    assert "sm_86" in with_nvrtc.tenon("inspect", "gpu.tenon").stdout
