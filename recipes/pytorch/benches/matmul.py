"""float32 matrix products, through the BLAS library and through oneDNN."""

import unittest

import torch

import abtool


@abtool.bench(n=[256, 512])
def matmul(n):
    """A square product. On x86 it runs in MKL, so a oneDNN upgrade should leave it the same."""
    a, b = torch.randn(n, n), torch.randn(n, n)
    return lambda: torch.matmul(a, b)


@abtool.bench
def linear_onednn():
    """A transformer's projection. Tensors in oneDNN's own layout keep it away from BLAS."""
    if not torch.backends.mkldnn.is_available():
        raise unittest.SkipTest("this PyTorch was built without oneDNN")
    x = torch.randn(128, 768).to_mkldnn()
    weight = torch.randn(768, 768).to_mkldnn()
    bias = torch.randn(768).to_mkldnn()
    return lambda: torch.nn.functional.linear(x, weight, bias)
