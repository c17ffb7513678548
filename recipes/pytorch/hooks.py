"""What abtool has to know about PyTorch. Runs inside each side; imports torch only on demand."""

import contextlib
import ctypes
import importlib.util
import os
import re
import sys
import types
from pathlib import Path

# The switches in dnnl_config.h that are CMake options of the same name.
SWITCHES = r"DNNL_EXPERIMENTAL\w*|ONEDNN_BUILD_GRAPH|DNNL_SAFE_RBP"


def before_imports():
    """A lent torchvision is wanted for its models. Its native half fits only one PyTorch."""
    lent = tuple(filter(None, os.environ.get("ABTOOL_SPARE_SITES", "").split(os.pathsep)))
    found = lent and importlib.util.find_spec("torchvision")
    if found and found.origin.startswith(lent):
        for name in ("extension", "_meta_registrations", "io", "datasets"):
            stand_in = types.ModuleType(f"torchvision.{name}")
            stand_in._HAS_OPS, stand_in.__getattr__ = False, _absent
            sys.modules[stand_in.__name__] = stand_in


def _absent(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return int  # called, it says no


def describe():
    import torch

    facts = {"reports": f"torch {torch.__version__}"}
    shown = re.search(r"(?:MKL-DNN|oneDNN) (v[\d.]+) \(Git Hash (\S+)\)", torch.__config__.show())
    if shown:
        facts["reports"] += f", oneDNN {shown[1]}"
        facts["commit"] = shown[2] if re.fullmatch("[0-9a-f]{40}", shown[2]) else None
    include = Path(torch.__file__).parent / "include"
    record = include / "oneapi" / "dnnl" / "dnnl_config.h"
    if record.exists():
        facts["include"] = [str(include)]
        facts["cmake_args"] = cmake_args(record.read_text())
    return facts


def cmake_args(record):
    """The options that the wheel's own oneDNN was built with."""
    on = re.findall(rf"^#define ({SWITCHES})(?: 1)?$", record, re.MULTILINE)
    runtime = re.findall(r"^#define DNNL_CPU_RUNTIME DNNL_RUNTIME_(\w+)$", record, re.MULTILINE)
    return [f"-D{name}=ON" for name in on] + [f"-DDNNL_CPU_RUNTIME={name}" for name in runtime]


def seed(number):
    torch = sys.modules.get("torch")
    if torch:
        # torch.manual_seed also seeds every kind of device, which takes longer than a small case.
        on_cpu = "ABTOOL_DEVICE" not in os.environ and hasattr(torch, "default_generator")
        (torch.default_generator if on_cpu else torch).manual_seed(number)


def synchronize():
    for backend in filter(None, map(sys.modules.get, ("torch.cuda", "torch.xpu"))):
        if backend.is_initialized():
            backend.synchronize()


def array(value):
    torch = sys.modules.get("torch")
    if not (torch and isinstance(value, torch.Tensor)):
        return None
    x, dtype = value.detach(), str(value.dtype).partition(".")[2]
    if x.is_quantized:
        x, dtype = x.int_repr().int(), "quantized"
    elif dtype.startswith("float8"):
        x, dtype = x.float(), "float8"
    elif x.layout != torch.strided:
        x = x.to_dense()
    x = x.cpu().resolve_conj().resolve_neg().contiguous()
    # Not through NumPy, which a side may lack, and which has no bfloat16.
    return dtype, x.shape, ctypes.string_at(x.data_ptr(), x.numel() * x.element_size())


@contextlib.contextmanager
def one_thread():
    """A process that has run a parallel operation hangs in the next one after a fork."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        if torch.get_num_threads() == 1:
            torch.set_num_threads(threads)
