"""The quick check of weights, with snapshots and where PyTorch's objects do not allow them."""

import weakref

import pytest

from torch_support import torch

from tenon import _torch_snapshot  # isort: skip
from tenon._torch_weights import Watch, places_of  # isort: skip


@pytest.fixture(params=["snapshots", "none"])
def _with_and_without_snapshots(request, monkeypatch):
    if request.param == "none":
        monkeypatch.setattr(_torch_snapshot, "_extents", list)


def weights_on(device, axes=2):
    """They are slices of one buffer."""
    return [each.detach() for each in torch.randn(3, *[2] * axes, device=device).unbind()]


def set_data(make):
    return lambda weights: setattr(weights[1], "data", make(weights))


CHANGES = {
    "values": lambda weights: weights[1].data.add_(1),
    "storage": set_data(lambda weights: torch._lazy_clone(weights[1].clone())),
    "offset": set_data(lambda weights: weights[2]),
    "shape": set_data(lambda weights: weights[1][..., :1]),
    "strides": set_data(lambda weights: weights[1].transpose(-1, -2)),
    "type": set_data(lambda weights: weights[1].view(torch.int32)),
    "swap": lambda weights: torch.utils.swap_tensors(weights[1], weights[2]),
}


@pytest.mark.usefixtures("_with_and_without_snapshots")
@pytest.mark.parametrize("axes", [2, 5, 6])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(device, axes, change):
    weights = weights_on(device, axes)
    watch, places = Watch(weights), places_of(weights)
    is_untouched = watch.quick_check(weights)
    assert is_untouched(weights)
    CHANGES[change](weights)
    assert not is_untouched(weights)
    assert places_of(weights) != places or watch.changed(weights) == {1}


@pytest.mark.usefixtures("_with_and_without_snapshots")
def test_a_write_is_seen_after_another_watch_has_restored_the_mark(device):
    weights = weights_on(device)
    is_untouched = Watch(weights).quick_check(weights)
    weights[0].data.add_(1)
    assert Watch(weights).quick_check(weights)(weights)
    assert not is_untouched(weights)


@pytest.mark.usefixtures("_with_and_without_snapshots")
def test_borrowed_memory_is_watched_by_its_version():
    weights = [torch.randn(2), torch.from_numpy(torch.randn(2).numpy())]
    is_untouched = Watch(weights).quick_check(weights)
    assert is_untouched(weights)
    weights[1].add_(1)
    assert not is_untouched(weights)


def test_another_storage_at_the_same_address_is_not_trusted():
    weight = torch.randn(2)
    memory = weight.numpy()
    watch, other = Watch([weight]), torch._lazy_clone(weight)
    memory += 1
    assert (places_of([other]), watch.changed([other])) == (places_of([weight]), {0})


def test_views_and_reads_are_no_change(device):
    weights = weights_on(device)
    is_untouched = Watch(weights).quick_check(weights)
    _held = weights[0].t(), weights[1].data, weights[2].untyped_storage(), weights[0] + weights[1]
    assert is_untouched(weights)


def test_a_check_keeps_no_weights_alive(device):
    weights = weights_on(device)
    watch, storage = Watch(weights), weakref.ref(weights[0].untyped_storage())
    _held = watch.quick_check(weights)
    weights.clear()
    assert (storage(), watch.freed) == (None, {0, 1, 2})


@pytest.mark.parametrize(
    "mode", [torch.enable_grad, torch.no_grad, torch.inference_mode, lambda: torch.device("meta")]
)
def test_this_pytorch_allows_snapshots(mode):
    """Otherwise calls are right, but slow."""
    weights = weights_on("cpu", 5)
    _torch_snapshot._extents.cache_clear()
    with mode():
        assert _torch_snapshot.Snapshot(weights).uncovered == []


def test_a_change_that_does_not_show_fails_the_trial(monkeypatch):
    monkeypatch.setattr(_torch_snapshot, "_ENDS", [24, 32])  # Short of a tensor's shape.
    assert _torch_snapshot._extents.__wrapped__() == []
