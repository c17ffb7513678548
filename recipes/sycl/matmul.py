"""A naive matrix product on a SYCL queue: one work item for each element of the result."""

import ctypes
import unittest

import dpctl
import dpctl.memory
import dpctl.program
import numpy as np

import abtool

SOURCE = """
kernel void product(global const float *a, global const float *b, global float *c, int n) {
    size_t row = get_global_id(1), column = get_global_id(0);
    float total = 0;
    for (int k = 0; k < n; k++)
        total += a[row * n + k] * b[k * n + column];
    c[row * n + column] = total;
}
"""


@abtool.bench(n=[128, 256])
def sycl_matmul(n):
    """A call only submits the kernel. A GPU is preferred; only OpenCL compiles from source."""
    try:
        queue = dpctl.SyclQueue("opencl:gpu,opencl:cpu", property=["in_order", "enable_profiling"])
    except dpctl.SyclQueueCreationError:
        raise unittest.SkipTest("this side sees no OpenCL device") from None
    kernel = dpctl.program.create_program_from_source(queue, SOURCE).get_sycl_kernel("product")
    memories = [dpctl.memory.MemoryUSMShared(4 * n * n, queue=queue) for _ in range(3)]
    a, b, c = (np.ndarray((n, n), np.float32, buffer=memory) for memory in memories)
    a[:], b[:], c[:] = np.random.rand(n, n), np.random.rand(n, n), 0
    arguments = [*memories, ctypes.c_int(n)]

    def call():
        queue.submit_async(kernel, arguments, [n, n])
        return c

    call()
    queue.wait()
    assert np.allclose(c, a @ b, rtol=1e-4), "the kernel's product is not NumPy's"
    c[:] = 0
    return abtool.timed(call, flops=2 * n**3)
