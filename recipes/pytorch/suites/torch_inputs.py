"""What the suites share: inputs that are alike in every PyTorch, and telling what cannot run."""

import functools
import itertools
import random
import re
import unittest

import torch

import abtool

LAYOUTS = ["contiguous", "channels_last"]
UNSUPPORTED = re.compile(
    r"not implemented for|needs the cpu support|Could not run '|No function is registered|"
    r"(does not|doesn't) support|(is|are) not supported|Didn't find engine"
)


def bench(**grid):
    """As `abtool.bench`, but what a side says that it cannot run is not exercised."""

    def declare(set_up):
        @functools.wraps(set_up)
        def careful(**arguments):
            if abtool.device() == "sycl":
                raise unittest.SkipTest("PyTorch reaches SYCL devices as --device xpu")
            made = _or_skip(functools.partial(set_up, **arguments))()
            if callable(made):
                return _or_skip(made)
            return made._replace(call=_or_skip(made.call))

        abtool.bench(**grid)(careful)
        return set_up

    return declare


def _or_skip(function):
    def call():
        try:
            return function()
        except RuntimeError as error:
            if UNSUPPORTED.search(str(error)):
                raise unittest.SkipTest(str(error).partition("\n")[0][:200]) from None
            raise

    return call


def is_emulated(dtype):
    """By the CPU alone, so that both sides say the same."""
    flags = {"bfloat16": "avx512f|bf16", "float16": "avx512_fp16|asimdhp"}.get(dtype)
    if not flags or abtool.device() != "cpu":
        return False
    with open("/proc/cpuinfo") as file:
        return not re.search(rf"\b({flags})\b", file.read(4096))


def fewer(count, dtype):
    """An emulated type is some thirty times slower, so it gets a sixteenth of the work."""
    return max(count // 16, 1) if is_emulated(dtype) else count


def needs(condition, otherwise):
    if not condition:
        raise unittest.SkipTest(otherwise)


def needs_onednn():
    needs(abtool.device() == "cpu", "it runs only on the CPU")
    needs(torch.backends.mkldnn.is_available(), "this PyTorch was built without oneDNN")


def needs_int8():
    needs_onednn()
    needs("onednn" in torch.backends.quantized.supported_engines, "it has no int8 engine onednn")
    torch.backends.quantized.engine = "onednn"


def tensor(*shape, dtype="float32", layout="contiguous", low=-1.0, high=1.0):
    """Drawn uniformly in float32 on the CPU, which no release or instruction set does otherwise."""
    x = torch.rand(shape).mul_(high - low).add_(low)
    if layout == "channels_last":
        x = x.contiguous(memory_format={4: torch.channels_last, 5: torch.channels_last_3d}[x.dim()])
    if dtype == "int8":
        needs_int8()
        return torch.quantize_per_tensor(x, (high - low) / 127, 64, torch.quint8)
    return x.to(abtool.device(), getattr(torch, dtype))


def shuffled(values):
    """For ever, in an order that is the same in every process."""
    listed = list(values)
    random.Random(0).shuffle(listed)
    return itertools.cycle(listed)
