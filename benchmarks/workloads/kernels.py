"""The functions of the C library that `scenarios.py` generates."""

import ctypes
import os

NAMES = [f"k{number}" for number in range(int(os.environ["KERNELS"]))]


def make(name):
    library = ctypes.CDLL(os.path.join(os.environ["ABTOOL_TREE"], "kernels.so"))
    library.fill()
    return getattr(library, name)
