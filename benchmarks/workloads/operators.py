"""Two sets of twelve PyTorch operators, of which SLOWED=1 slows half by a known factor.

Every peer times these same callables.
"""

import os
import time

import torch
from torch.nn import functional

randn, rand = torch.randn, torch.rand

TUNED = {
    "matmul": lambda: (torch.matmul, randn(192, 192), randn(192, 192)),
    "conv2d": lambda: (torch.conv2d, randn(2, 16, 32, 32), randn(32, 16, 3, 3)),
    "asin": lambda: (torch.asin, rand(100_000)),
    "softmax": lambda: (torch.softmax, randn(128, 1000), -1),
    "layer_norm": lambda: (functional.layer_norm, randn(192, 768), (768,)),
    "linear": lambda: (functional.linear, randn(64, 256), randn(256, 256), randn(256)),
    "gelu": lambda: (functional.gelu, randn(100_000)),
    "sum": lambda: (torch.sum, randn(700, 1000), 0),
    "max_pool2d": lambda: (functional.max_pool2d, randn(1, 16, 48, 48), 2),
    "sort": lambda: (torch.sort, randn(4000)),
    "bmm": lambda: (torch.bmm, randn(16, 64, 64), randn(16, 64, 64)),
    "tanh": lambda: (torch.tanh, randn(60_000)),
}
HELD_OUT = {
    "conv1d": lambda: (torch.conv1d, randn(4, 32, 400), randn(32, 32, 5)),
    "attention": lambda: (functional.scaled_dot_product_attention, *randn(3, 1, 4, 96, 32)),
    "cumsum": lambda: (torch.cumsum, randn(200, 1000), 1),
    "erf": lambda: (torch.erf, randn(200_000)),
    "avg_pool2d": lambda: (functional.avg_pool2d, randn(2, 16, 56, 56), 3),
    "topk": lambda: (torch.topk, randn(32, 2000), 10),
    "group_norm": lambda: (functional.group_norm, randn(4, 32, 40, 40), 8),
    "cdist": lambda: (torch.cdist, randn(200, 64), randn(200, 64)),
    "log1p": lambda: (torch.log1p, rand(80_000, dtype=torch.float64)),
    "conv3d": lambda: (torch.conv3d, randn(2, 8, 8, 16, 16), randn(16, 8, 3, 3, 3)),
    "var": lambda: (torch.var, randn(300, 500), 1),
    "kron": lambda: (torch.kron, randn(20, 20), randn(24, 24)),
}
OPERATORS = HELD_OUT if os.environ.get("OPERATORS") == "held-out" else TUNED
NAMES = list(OPERATORS)


def make(name):
    """Each call runs the operator, then spins for a share of the CPU time that it has taken."""
    function, *arguments = OPERATORS[name]()
    shares = [float(share) for share in os.environ["PLANTED"].split()]
    share = shares[NAMES.index(name)] * (os.environ.get("SLOWED") == "1")
    clock, owed = time.thread_time, 0.0

    def call():
        nonlocal owed
        start = clock()
        function(*arguments)
        owed += share * (clock() - start)
        now = done = clock()
        while now - done < owed:
            now = clock()
        owed -= now - done

    return call
