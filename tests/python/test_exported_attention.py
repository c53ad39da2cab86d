"""What PyTorch exports for attention becomes one kernel. Compiling for an absent card needs no GPU."""

import pytest

import tenon
from torch_support import torch

nn, attend = torch.nn, torch.nn.functional.scaled_dot_product_attention


def by_hand(q, k, v, mask):
    scores = (q @ k.transpose(-1, -2) / 32**0.5).masked_fill(~mask, -1e9)
    return scores.softmax(-1, dtype=torch.float32) @ v


FORMS = {
    "masked": lambda q, k, v, mask: attend(q, k, v, attn_mask=mask),
    "causal": lambda q, k, v, mask: attend(q, k, v, is_causal=True),
    "grouped": lambda q, k, v, mask: attend(q, k[:, :2], v[:, :2], enable_gqa=True),
    "by_hand": by_hand,
}


class Attention(nn.Module):
    def __init__(self, form):
        super().__init__()
        self.form = form

    def forward(self, x, mask):
        q, k, v = x.unflatten(-1, (3, 4, 32)).permute(2, 0, 3, 1, 4)
        return self.form(q, k, v, mask).transpose(1, 2).flatten(2)


@pytest.mark.parametrize("form", FORMS)
def test_it_is_fused(form, tmp_path):
    example = torch.randn(2, 24, 384), torch.rand(2, 1, 24, 24) < 0.8
    torch.onnx.export(Attention(FORMS[form]).eval(), example, tmp_path / "model.onnx", verbose=False)
    engine = tenon.build(tmp_path / "model.onnx", precision="fp16", targets=["sm_86"], effort=0, strict=True)
    assert b"tenon_portable_attention" in engine.serialize()
