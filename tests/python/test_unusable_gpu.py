"""A card or driver that cannot be used, on a staged machine."""

import json

import pytest


@pytest.mark.parametrize(
    ("settings", "found", "needed"),
    [
        ({"cards": [52]}, "sm_52", "only for [75, "),
        ({"cards": [70]}, "sm_70", "only for [75, "),
        ({"cards": [190]}, "sm_190", "only for [75, "),
        ({"version": 12020}, "supports CUDA 12.2", "needs 12.3 or later"),
        ({"version": 12080}, "runs CUDA 12", "NVRTC 13.0"),
    ],
)
def test_it_is_refused_if_asked_for_and_passed_over_if_not(healthy, convnet, settings, found, needed):
    healthy.driver("second", **settings)
    refusal = healthy.build_on_gpu(convnet, status=3)
    assert found in refusal
    assert needed in refusal

    options = ["--device", "auto", "--effort", "0", "-o", "auto.tenon"]
    messages = healthy.run(healthy.command, "build", convnet, *options).stderr
    assert found in messages
    assert "cpu" in messages.lower()
    about = healthy.run(healthy.command, "inspect", "auto.tenon", "--device", "cpu", "--json").stdout
    assert json.loads(about)["targets"] == ["cpu"]


def test_a_stand_in_needs_a_driver_that_reads_the_ptx(stage, convnet):
    stage.search("LD_LIBRARY_PATH", "cuda")
    stage.driver("cuda", version=12040)
    stage.nvrtc("cuda", version=12080)
    stage.variables["TENON_CUDA_RESTRICT"] = "turing"
    refusal = stage.build_on_gpu(convnet, status=3)
    assert "PTX of NVRTC 12.8" in refusal
    assert "CUDA 12.4" in refusal
