"""A plain script, as pasted from a bug report: an empty series has no variation."""

import ctypes
import os

host = ctypes.CDLL(os.path.join(os.environ["ABTOOL_TREE"], "build", "libhost.so"))
host.host_variation.restype = ctypes.c_double

assert host.host_variation(None, ctypes.c_size_t(0)) == 0
