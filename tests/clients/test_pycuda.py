"""Correct PyCUDA code. As a script it runs a kernel that ptxas gets wrong."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule


def test_a_module_with_a_constant():
    module = SourceModule("__constant__ int term; __global__ void add(int *values) { values[threadIdx.x] += term; }")
    driver.memcpy_htod(module.get_global("term")[0], np.array([7], np.int32))
    values = np.arange(40, dtype=np.int32)
    module.get_function("add")(driver.InOut(values), block=(40, 1, 1))
    assert (values == np.arange(7, 47)).all()


def test_arrays():
    values = gpuarray.to_gpu(np.arange(1000, dtype=np.float32))
    assert (2 * values + 1).get().sum() == 1000 * 1000


if __name__ == "__main__":
    source = "__global__ void k(int last, int *n) { atomicAdd(n, max(min(int(threadIdx.x), last), 0) == last); }"
    SourceModule(source).get_function("k")(np.int32(50), driver.InOut(np.zeros(1, np.int32)), block=(10, 1, 1))
