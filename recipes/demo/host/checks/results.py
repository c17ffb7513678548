"""The library's results against the same sums in Python."""

import ctypes
import os

import abtool


def function(name):
    host = ctypes.CDLL(os.path.join(os.environ["ABTOOL_TREE"], "build", "libhost.so"))
    found = getattr(host, name)
    found.restype = ctypes.c_double
    return found


@abtool.case
def dot_odd_length():
    x = (ctypes.c_double * 5)(1, 2, 3, 4, 5)
    actual = function("host_dot")(x, x, ctypes.c_size_t(len(x)))
    expected = sum(value * value for value in x)
    assert actual == expected, f"got {actual}, expected {expected}"


@abtool.case
def polynomial_small_degrees():
    polynomial = function("host_polynomial")
    for count in range(8):
        coefficients = (ctypes.c_double * count)(*range(1, count + 1))
        actual = polynomial(coefficients, ctypes.c_size_t(count), ctypes.c_double(3))
        expected = sum(c * 3**power for power, c in enumerate(reversed(coefficients)))
        assert actual == expected, f"{count} coefficients: got {actual}, expected {expected}"
