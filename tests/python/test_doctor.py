"""Each finding of the doctor, on a staged folder tree."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import tenon

STUB, NO_DEVICE, MISMATCH, UNKNOWN = 34, 100, 803, 999
OTHER_RELEASE = "9.8.7+0123abcd"


def test_this_machine(cli, device):
    report = json.loads(cli("doctor", "--json", "--device", device).stdout)
    assert [(trial["device"], trial["failure"]) for trial in report["trials"]][-1] == (device, "")


def test_a_machine_without_nvidia_is_healthy(stage):
    report = stage.doctor(device="auto")
    assert report.codes == ["no_driver"]
    assert [(trial["device"], trial["failure"]) for trial in report["trials"]] == [("cpu", "")]


def test_it_is_not_if_a_gpu_is_asked_for(stage):
    stage.search("LD_LIBRARY_PATH", "lib")
    stage.driver("lib", start_result=NO_DEVICE)
    report = stage.doctor(device="cuda", status=3)
    assert report.codes == ["engine_fails", "no_gpu"]
    assert "CUDA_VISIBLE_DEVICES" in report.finding("no_gpu")["fix"]


def test_the_text_lists_everything(healthy):
    healthy.driver("second", cards=[90, 86])
    release = healthy.root / "second/libcuda.so.580.65.06"
    for prefix in ("", "settings-"):
        release.with_name(f"{prefix}libcuda.so.1").rename(release.with_name(prefix + release.name))
    release.with_name("libcuda.so.1").symlink_to(release)
    healthy.fake("usr/local/cuda/lib64/libcublasLt.so.13", version=130102, cuda=13000)
    healthy.fake("site/nvidia/cudnn/lib/libcudnn.so.9", version=91900, cuda=13000)
    healthy.fake("first/libcudnn.so.8", version=8902, cuda=11080)
    text = healthy.run(healthy.command, "doctor", "--device", "cpu").stdout
    lines = [" ".join(line.split()) for line in text.replace(f"{healthy.root}/", "").splitlines()]
    assert lines[1:10] == [
        "cuda:0: Fake GPU, sm_90, 16.0 GiB",
        "cuda:1: Fake GPU, sm_86, 16.0 GiB",
        "",
        "Component Version State Path",
        "driver CUDA 13.0, release 580.65.06 wins second/libcuda.so.1",
        "NVRTC 13.0 wins second/libnvrtc.so.13",
        "cuBLASLt 13.1.2 wins usr/local/cuda/lib64/libcublasLt.so.13",
        "cuDNN 9.19.0 wins site/nvidia/cudnn/lib/libcudnn.so.9",
        "8.9.2 unused first/libcudnn.so.8",
    ]
    assert "A small engine on cpu: right" in text
    assert "Fix:" not in text


def test_a_gpu_that_computes_nothing_is_caught(healthy):
    report = healthy.doctor(device="auto", status=1)
    assert report.codes == ["wrong_results"]
    assert [trial["device"] for trial in report["trials"] if trial["failure"]] == ["cuda:0"]


def test_bad_options(stage):
    assert "found 'tpu'" in stage.run(stage.command, "doctor", "--device", "tpu", status=2).stderr
    assert "positive" in stage.run(stage.command, "doctor", "--timeout", "0", status=2).stderr


def test_it_needs_a_temporary_folder_and_leaves_nothing_there(stage):
    stage.variables["TMPDIR"] = folder = stage.root / "tmp"
    assert "Set TMPDIR" in stage.run(stage.command, "doctor", status=3).stderr
    folder.mkdir()
    stage.doctor()
    assert list(folder.iterdir()) == []
    assert not (stage.root / "cache").exists()


# The driver.


def test_a_stub_driver(healthy):
    stub = healthy.driver("first", start_result=STUB)
    report = healthy.doctor(device="auto", status=3)
    assert report.codes == ["stub_driver"]
    assert [wins for _, _, wins in report.copies("driver")] == [True, False]
    assert f"Take {stub.parent} off" in report.finding("stub_driver")["fix"]
    assert f"Put {healthy.root / 'second'} first" in report.finding("stub_driver")["fix"]


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"version": 12020}, "driver_too_old", "CUDA 12.3 or later"),
        ({"start_result": MISMATCH}, "driver_mismatch", "Restart"),
        ({"start_result": UNKNOWN}, "broken_driver", "CUDA error 999"),
        ({"crashes": 1}, "broken_driver", "crashed (Segmentation fault)"),
    ],
)
def test_a_driver_that_cannot_serve(stage, settings, code, words):
    stage.search("LD_LIBRARY_PATH", "lib")
    driver = stage.driver("lib", **settings)
    finding = stage.doctor(device="auto", status=3).finding(code)
    assert str(driver) in finding["message"]
    assert words in finding["message"] + finding["fix"]


@pytest.fixture
def wsl(stage):
    stage.write("proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2\n")
    stage.driver("usr/lib/wsl/lib")
    stage.nvrtc("usr/local/cuda/lib64")
    return stage


def test_wsl2(wsl):
    wsl.driver("usr/lib", start_result=NO_DEVICE)
    wsl.search("LD_LIBRARY_PATH", "usr/lib/wsl/lib")
    assert wsl.doctor().codes == ["wsl2"]


def test_a_linux_driver_that_shadows_the_one_of_wsl2(wsl):
    linux = wsl.driver("linux", version=12040, start_result=NO_DEVICE)
    wsl.search("LD_LIBRARY_PATH", "linux", "usr/lib/wsl/lib")
    report = wsl.doctor(status=3)
    finding = report.finding("wsl_driver_shadowed")
    assert f"{linux} shadows" in finding["message"]
    assert f"Put {wsl.root}/usr/lib/wsl/lib first" in finding["fix"]
    assert "no_gpu" not in report.codes


def test_the_driver_of_wsl2_off_the_path(wsl):
    report = wsl.doctor(status=3)
    assert report.codes == ["wsl_driver_off_path", "wsl2"]
    assert report.copies("driver") == [(wsl.root / "usr/lib/wsl/lib/libcuda.so.1", "CUDA 13.0", False)]


def test_wsl2_without_a_driver_points_to_windows(wsl):
    shutil.rmtree(wsl.root / "usr/lib/wsl")
    assert "in Windows" in wsl.doctor().finding("no_driver")["fix"]


def test_wsl1(stage):
    stage.write("proc/sys/kernel/osrelease", "4.4.0-19041-Microsoft\n")
    assert stage.doctor().codes == ["wsl1"]


@pytest.fixture
def jetson(stage):
    stage.write("etc/nv_tegra_release", "# R36 (release), REVISION: 4.0\n")
    stage.nvrtc("usr/local/cuda/lib64", 12040)
    return stage


@pytest.mark.parametrize("folder", ["usr/lib/aarch64-linux-gnu/nvidia", "opt/nvidia/l4t-gpu-libs/nvgpu"])
def test_the_driver_of_a_jetson_off_the_path(jetson, folder):
    jetson.driver(folder, version=12060, cards=[87])
    report = jetson.doctor(status=3)
    assert report.codes == ["jetson_driver_off_path", "jetson"]
    assert f"Put {jetson.root / folder} first" in report.finding("jetson_driver_off_path")["fix"]
    jetson.search("LD_LIBRARY_PATH", folder)
    assert jetson.doctor().codes == ["jetson"]


def test_an_old_driver_of_a_jetson_points_to_jetpack(jetson):
    jetson.driver("usr/lib/aarch64-linux-gnu/tegra", version=12020, cards=[87])
    jetson.search("LD_LIBRARY_PATH", "usr/lib/aarch64-linux-gnu/tegra")
    assert "update JetPack to one with CUDA 12.3" in jetson.doctor(status=3).finding("driver_too_old")["fix"]


# NVRTC, cuBLASLt and cuDNN.


def test_a_driver_too_old_for_the_nvrtc(healthy, convnet):
    healthy.driver("second", version=12080)
    finding = healthy.doctor(status=3).finding("driver_too_old_for_library")
    assert finding["severity"] == "error"
    assert "pip install --upgrade nvidia-cuda-nvrtc-cu12" in finding["fix"]
    assert "driver to one for CUDA 13.0" in finding["fix"]
    assert "nothing that NVRTC 13.0 compiles" in healthy.build_on_gpu(convnet, status=3)


def test_an_nvrtc_that_suits_the_driver_wins_from_any_place(healthy):
    healthy.driver("second", version=12040)
    wheel = healthy.nvrtc("site/nvidia/cuda_nvrtc/lib", 12080)
    report = healthy.doctor()
    assert report.codes == []
    assert report.copies("NVRTC") == [
        (wheel, "12.8", True),
        (healthy.root / "second/libnvrtc.so.13", "13.0", False),
    ]


def test_a_card_too_old_for_the_nvrtc(healthy):
    healthy.driver("second", cards=[90, 70, 70])
    finding = healthy.doctor(status=3).finding("card_too_old")
    assert "sm_70" in finding["message"]
    assert "nvidia-cuda-nvrtc-cu12" in finding["fix"]

    older = healthy.nvrtc("usr/local/cuda/lib64", 12080)
    assert healthy.doctor(status=3).finding("card_too_old")["fix"] == f"Set TENON_NVRTC to {older}."
    healthy.variables["TENON_NVRTC"] = older
    assert healthy.doctor().codes == []


def test_a_card_too_new_for_the_nvrtc_that_a_build_uses_too(stage, convnet):
    stage.search("LD_LIBRARY_PATH", "first", "second")
    stage.driver("first", version=12080, cards=[120])
    stage.nvrtc("first", 12040)
    assert "--upgrade nvidia-cuda-nvrtc-cu12" in stage.doctor(status=3).finding("card_too_new")["fix"]

    newer = stage.nvrtc("second", 12080)
    report = stage.doctor(status=3)
    assert report.codes == ["card_too_new", "older_copy_wins"]
    assert str(newer) in report.finding("card_too_new")["fix"]
    assert "NVRTC 12.4 cannot compile for sm_120" in stage.build_on_gpu(convnet, status=3)


def test_a_gpu_without_nvrtc(healthy):
    (healthy.root / "second/libnvrtc.so.13").unlink()
    healthy.fake("first/libnvrtc.so.11.2", version=11080, cards=[80])
    report = healthy.doctor(device="auto")
    assert report.codes == ["no_nvrtc", "unusable_version"]
    assert "`pip install --upgrade nvidia-cuda-nvrtc`" in report.finding("no_nvrtc")["fix"]


def test_a_cudnn_for_a_newer_cuda_only_warns(healthy):
    healthy.driver("second", version=12080)
    healthy.nvrtc("first", 12080)
    healthy.fake("first/libcudnn.so.9", version=91900, cuda=13000)
    assert "nvidia-cudnn-cu12" in healthy.doctor().finding("driver_too_old_for_library")["fix"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"crashes": 1}, "crashed"),
        ({"exits": 7}, "ended with status 7"),
        ({"hangs": 1}, "no answer in 3 s"),
        ({"lacks_builtins": 1}, "libnvrtc-builtins"),
    ],
)
def test_a_broken_nvrtc_that_wins(healthy, settings, words):
    broken = healthy.nvrtc("first", **settings)
    finding = healthy.doctor("--timeout", "3", status=3).finding("broken_library")
    assert str(broken) in finding["message"]
    assert words in finding["message"]
    assert finding["fix"] == f"Set TENON_NVRTC to {healthy.root}/second/libnvrtc.so.13."


def test_a_file_that_is_no_library_is_passed_over(healthy):
    healthy.write("first/libnvrtc.so.13", "<html>404</html>")
    report = healthy.doctor()
    assert report.finding("broken_library")["severity"] == "warning"
    assert [wins for _, _, wins in report.copies("NVRTC")] == [False, True]


def test_a_library_cut_short(healthy):
    library = healthy.fake("first/libcudnn.so.9")
    library.write_bytes(library.read_bytes()[:5000])
    assert str(library) in healthy.doctor().finding("broken_library")["message"]


def test_a_variable_that_names_nothing(healthy):
    healthy.variables["TENON_NVRTC"] = "/no/such/libnvrtc.so.13"
    assert "second/libnvrtc.so.13" in healthy.doctor(status=3).finding("broken_library")["fix"]


def test_the_order_of_the_search(stage):
    folders = ["variable", "cached", "usr/lib", "usr/local/cuda/lib64", "site/nvidia/cu13/lib"]
    expected = [stage.nvrtc(folder) for folder in folders]
    (stage.root / "alias").symlink_to("variable")
    stage.write("narrow/libnvrtc.so.13", "\x7fELF\x01 has 32 bits")
    stage.search("LD_LIBRARY_PATH", "narrow", "variable", "alias")
    # ldconfig lists a library by the name that it gives itself.
    cached = stage.driver("cached")
    configuration = stage.write("etc/ld.so.conf", str(cached.parent))
    cache = configuration.with_suffix(".cache")
    subprocess.run(
        ["/sbin/ldconfig", "-X", "-f", configuration, "-C", cache], check=True, capture_output=True
    )
    drivers = [stage.driver("variable"), cached, stage.driver("usr/lib")]

    report = stage.doctor()
    staged = {
        name: [path for path, _, _ in report.copies(name) if stage.root in path.parents]
        for name in ("driver", "NVRTC")
    }
    assert staged == {"driver": drivers, "NVRTC": [path for path in expected if path.parent != cached.parent]}


def test_python_sees_a_library_that_it_has_loaded(healthy):
    loaded = healthy.nvrtc("elsewhere")
    code = f"""
import ctypes, tenon
ctypes.CDLL("{loaded}")
report = tenon.doctor(device="cpu")
winners = [copy.path for component in report.components for copy in component.copies if copy.wins]
print(report.ok, report.gpus[0].capability, *winners)
"""
    driver = healthy.root / "second/libcuda.so.1"
    winners = [driver, loaded, healthy.package / "lib/libtenon.so", healthy.package]
    assert healthy.python(code).stdout.split() == ["True", "90", *map(str, winners)]


# Tenon itself.


@pytest.fixture(scope="module")
def release():
    return Path(tenon.__file__).with_name("release.txt").read_text().strip()


def test_other_copies_of_tenon(stage, release):
    library = stage.fake("old/lib/libtenon.so", "libtenon.so")
    command = stage.script("old/bin/tenon", f"echo tenon 9.8.7; echo {library}")
    stranger = stage.script("games/tenon", "echo Mortise and tenon")
    package = stage.write("old/site/tenon/__init__.py", "").parent
    stage.write("old/site/tenon/release.txt", OTHER_RELEASE)
    stage.script("old/bin/python3", f"echo {package.parent}; echo {stage.package.parent}")
    stage.search("PATH", "old/bin", "site/tenon/bin", "games")
    stage.search("LD_LIBRARY_PATH", "old/lib")

    report = stage.doctor()
    assert report.copies("libtenon") == [
        (stage.package / "lib/libtenon.so", release, True),
        (library, OTHER_RELEASE, False),
    ]
    assert report.copies("command") == [
        (command, OTHER_RELEASE, True),
        (stage.command, release, False),
        (stranger, "", False),
    ]
    assert report.copies("Python package") == [
        (package, OTHER_RELEASE, True),
        (stage.package, release, False),
    ]
    others = [finding for finding in report["findings"] if finding["code"] == "other_tenon"]
    assert [finding["severity"] for finding in others] == ["warning"] * 3 + ["note"]
    for finding, path in zip(others, [library, command, package, stranger], strict=True):
        assert f"take {path.parent} off" in finding["fix"]


@pytest.mark.parametrize("way", ["replaced", "preloaded"])
def test_the_command_and_the_package_refuse_another_library(stage, release, way):
    library = stage.fake(
        "site/tenon/lib/libtenon.so" if way == "replaced" else "old/libtenon.so", "libtenon.so"
    )
    if way == "preloaded":
        stage.variables["LD_PRELOAD"] = library
    other = f"is Tenon {release}, but the library {library} is Tenon {OTHER_RELEASE}"
    for arguments in (["--version"], ["doctor"], ["--serve", "compiling", "0"]):
        assert f"{stage.command} {other}" in stage.run(stage.command, *arguments, status=3).stderr
    assert (
        f"ImportError: the package {stage.package} {other}" in stage.python("import tenon", status=1).stderr
    )


def test_they_keep_their_own_library_with_another_on_the_path(stage):
    stage.fake("old/libtenon.so", "libtenon.so")
    stage.search("LD_LIBRARY_PATH", "old")
    assert str(stage.package / "lib/libtenon.so") in stage.run(stage.command, "--version").stdout
    assert stage.python("import tenon; print(tenon.__version__)").stdout.strip() == tenon.__version__


def test_the_library_refuses_a_helper_of_another_build(stage):
    assert "not 0123" in stage.run(stage.command, "--serve", "examining", "0123", status=3).stderr
    stage.script("site/tenon/bin/tenon", "exit 3")
    message = stage.python("import tenon; tenon.doctor()", status=1).stderr
    assert re.search(
        f"UnavailableError: the doctor needs the command of Tenon .* at {stage.command}", message
    )
