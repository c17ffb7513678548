"""Each kernel here is bound by the latency of its arithmetic, so its time is steady."""

import ctypes
import os

import abtool


def call(name, returns, length, *numbers):
    """A callable that runs one of the host's functions on a series of this length."""
    host = ctypes.CDLL(os.path.join(os.environ["ABTOOL_TREE"], "build", "libhost.so"))
    function = getattr(host, name)
    function.restype = returns
    series = (ctypes.c_double * length)()
    series[:] = [1 + i % 7 for i in range(length)]
    arguments = (series, ctypes.c_size_t(length), *map(ctypes.c_double, numbers))
    return lambda: function(*arguments)


@abtool.bench
def smooth():
    return call("host_smooth", ctypes.c_double, 30_000, 0.1)


@abtool.bench
def polynomial():
    return call("host_polynomial", ctypes.c_double, 30_000, 0.9)


@abtool.bench
def checksum():
    return call("host_checksum", ctypes.c_uint32, 5_000)
