"""Those of the operators that would take too much of the default suite's three minutes."""

import torch
from torch_inputs import bench, fewer, shuffled, tensor

import abtool


@bench()
def conv_transpose1d_changing_lengths():
    """The same layer on long inputs, each of another length.

    pytorch/pytorch#133304: on AVX2, torch 2.4.1 takes 1.8 times as long as 2.1.2.
    """
    pool, weight = tensor(2050 * 1026), tensor(1026, 1, 1024)
    lengths = shuffled(range(1950, 2051))

    def call():
        x = pool[: 1026 * next(lengths)].view(1, 1026, -1)
        return torch.conv_transpose1d(x, weight, stride=256)

    return call


@bench(dtype=["float32", "bfloat16", "float16"])
def matmul_large(dtype):
    """A language model's projection. Libraries choose other kernels for it than for small ones."""
    x, weight = tensor(fewer(128, dtype), 2048, dtype=dtype), tensor(2048, 2048, dtype=dtype)
    return abtool.timed(lambda: x @ weight.T, flops=2 * len(x) * 2048**2)
