"""The kernels of Eigen's tensor benchmarks, in float32. As there, each writes into its output."""

import torch
from torch_inputs import bench, tensor

import abtool

N = 512
"""The side of the square tensors, but for contractions."""
BYTES = 4 * N * N


def square():
    return tensor(N, N, low=0.5, high=1.5)


@bench(
    layout=["row_major", "column_major"],
    transposed=["none", "a", "b", "both"],
    n=[32, 128, 512, 1024, 4096],
)
def contraction(layout, transposed, n):
    a, b, c = (tensor(n, n).T if layout == "column_major" else tensor(n, n) for _ in range(3))
    a = a.T if transposed in ("a", "both") else a
    b = b.T if transposed in ("b", "both") else b
    return abtool.timed(lambda: torch.mm(a, b, out=c), flops=2 * n**3)


@bench(over=["rows", "columns", "all"])
def reduction(over):
    a, dims = square(), {"rows": (0,), "columns": (1,), "all": (0, 1)}[over]
    c = a.sum(dims)
    return abtool.timed(lambda: torch.sum(a, dims, out=c), flops=N * N)


@bench(kernel=["7x1", "1x7", "7x4", "4x7", "7x64", "64x7"])
def convolution(kernel):
    height, width = map(int, kernel.split("x"))
    a, weight = square().view(1, 1, N, N), tensor(1, 1, height, width)
    flops = 2 * (N - height + 1) * (N - width + 1) * height * width
    return abtool.timed(lambda: torch.conv2d(a, weight), flops=flops)


@bench()
def copy():
    a, c = square(), square()
    return abtool.timed(lambda: c.copy_(a), bytes=2 * BYTES)


@bench()
def cast():
    a, c = tensor(N, N, low=0, high=1000).to(torch.int32), square()
    return abtool.timed(lambda: c.copy_(a), bytes=2 * BYTES)


@bench()
def random():
    c = square()
    return abtool.timed(c.uniform_, bytes=BYTES)


@bench()
def slicing():
    """The four quarters, each from one of two tensors."""
    a, b, c = square(), square(), square()
    halves = slice(N // 2), slice(N // 2, N)

    def call():
        for rows in halves:
            for columns, source in zip(halves, (a, b)):
                c[rows, columns] = source[rows, columns]
        return c

    return abtool.timed(call, bytes=2 * BYTES)


@bench(of=["row", "column"])
def chipping(of):
    a, c, dim = square(), tensor(N), int(of == "column")
    return abtool.timed(lambda: c.copy_(a.select(dim, N // 3)), bytes=2 * 4 * N)


@bench()
def shuffling():
    a, c = square(), square()
    return abtool.timed(lambda: c.copy_(a.T), bytes=2 * BYTES)


@bench()
def padding():
    a = tensor(N, N - 3)
    return abtool.timed(lambda: torch.nn.functional.pad(a, (2, 1)), bytes=2 * BYTES)


@bench()
def striding():
    a, c = square(), tensor(N, N // 2)
    return abtool.timed(lambda: c.copy_(a[:, ::2]), bytes=BYTES)


@bench()
def broadcasting():
    a, c = tensor(N, 1), square()
    return abtool.timed(lambda: c.copy_(a), bytes=BYTES)


@bench()
def coefficient_wise():
    a, b, c = square(), square(), square()
    return abtool.timed(lambda: torch.add(a * 3.14, b * 2.7, out=c), flops=3 * N * N)


@bench()
def algebraic():
    a, b, c = square(), square(), square()
    return abtool.timed(lambda: torch.add(a.rsqrt(), b.sqrt() * b.square(), out=c), flops=5 * N * N)


@bench()
def transcendental():
    a, b, c = square(), square(), square()
    return abtool.timed(lambda: torch.add(a.exp(), b.log(), out=c), flops=3 * N * N)
