"""`asin` and its kin, on inputs inside their domains."""

import torch
from torch_inputs import bench, tensor

import abtool

FUNCTIONS = "asin acos atan sin cos tan sinh cosh tanh asinh acosh atanh"


def declare(name):
    def set_up(n, dtype):
        low, high = (1.1, 10) if name == "acosh" else (-0.95, 0.95)
        x, function = tensor(n, dtype=dtype, low=low, high=high), getattr(torch, name)
        return abtool.timed(lambda: function(x), bytes=2 * n * x.element_size())

    set_up.__name__ = name
    bench(n=[10_000, 100_000], dtype=["float16", "float32", "float64"])(set_up)


for name in FUNCTIONS.split():
    declare(name)
