"""Whole models, compiled for absent cards. `make test-cards` runs it with each NVRTC that it needs."""

import pytest

import tenon

CARDS = {
    "tensor_cores": ["sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_120"],
    "older": ["sm_61", "sm_70", "sm_72"],
}


@pytest.fixture(scope="module", params=["resnet50", "bert-base"])
def model(request, tmp_path_factory):
    for package in ("onnxscript", "torchvision", "transformers"):
        pytest.importorskip(package)
    import models

    found = models.find(request.param, darknet_dir=None)
    path = tmp_path_factory.mktemp("cards") / "model.onnx"
    found.export(found.network(), path)
    yield path, {"tokens": 128} if found.takes_text else {}
    for file in path.parent.iterdir():
        file.unlink()  # pytest keeps its folders.


@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize("cards", CARDS)
def test_no_kernel_is_dropped_or_spills(model, cards, batch):
    path, dims = model
    messages = []
    try:
        engine = tenon.build(
            path,
            device="cpu",
            precision="fp16",
            dims=dims | {"batch": batch},
            effort=0,
            targets=CARDS[cards],
            strict=True,
            log=lambda _, message: messages.append(message),
        )
    except tenon.UnavailableError as error:
        if "cannot compile for" not in str(error):
            raise
        pytest.skip(str(error))
    assert len(engine.describe().targets) == len(CARDS[cards])
    assert [message for message in messages if "spills registers" in message] == []
