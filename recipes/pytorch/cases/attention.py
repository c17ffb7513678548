"""Attention faults seen in a released PyTorch."""

import torch

import abtool


@abtool.case
def window_attention_nan():
    """pytorch/pytorch#127055: NaN in torch 2.3.0; 2.2.0 and 2.4.1 are right.

    Each query may see only the 16 latest keys, and the NaN appears late in a long sequence. The
    fault is PyTorch's own: it stays with oneDNN switched off.
    """
    torch.manual_seed(0)
    tokens, features, window = 768, 8, 16
    query, key, value = torch.randn(3, 1, 1, tokens, features)
    hidden = torch.full((tokens, tokens), float("-inf"))
    mask = hidden.triu(1) + hidden.tril(-window)

    actual = torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=mask)

    # oneDNN has no float64 kernels on the CPU, so it takes no part in the reference.
    logits = query.double() @ key.double().transpose(-1, -2) * features**-0.5
    expected = (logits + mask).softmax(-1) @ value.double()
    nans = int(actual.isnan().sum())
    assert nans == 0, f"{nans} of {actual.numel()} outputs are NaN"
    assert torch.allclose(actual.double(), expected, atol=1e-4), "differs from float64 attention"
