"""What abtool has to know about PyTorch. Runs inside each side; imports torch only on demand."""

import contextlib
import re
import sys
from pathlib import Path

# The switches in dnnl_config.h that are CMake options of the same name.
SWITCHES = r"DNNL_EXPERIMENTAL\w*|ONEDNN_BUILD_GRAPH|DNNL_SAFE_RBP"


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
        getattr(torch, "default_generator", torch).manual_seed(number)


def synchronize():
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        cuda.synchronize()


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
