"""Correct numba-cuda code. Each faulty kernel runs when the script is given its name, and its line is marked."""

import math
import sys

import numpy as np
from numba import cuda, float32


@cuda.jit(lineinfo=True)
def row_norms(rows, norms):
    partial = cuda.shared.array(64, float32)
    t, row = cuda.threadIdx.x, cuda.blockIdx.x
    partial[t] = rows[row, t] ** 2
    half = 32
    while half:
        cuda.syncthreads()
        if t < half:
            partial[t] += partial[t + half]
        half //= 2
    if t == 0:
        norms[row] = math.sqrt(partial[0])


@cuda.jit
def histogram(values, bins):
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(bins, values[i] % bins.size, 1)


def test_shared_memory():
    rows, norms = np.linspace(-1, 1, 256, dtype=np.float32).reshape(4, 64), cuda.device_array(4, np.float32)
    row_norms[4, 64](cuda.to_device(rows), norms)
    assert np.allclose(norms.copy_to_host(), np.linalg.norm(rows, axis=1))


def test_atomics_in_a_stream():
    stream, values = cuda.stream(), np.arange(1000) ** 2
    bins = cuda.to_device(np.zeros(7, np.int32), stream)
    histogram[3, 96, stream](cuda.to_device(values, stream), bins)
    counts = bins.copy_to_host(stream=stream)
    stream.synchronize()
    assert (counts == np.bincount(values % 7, minlength=7)).all()


def test_a_grid_barrier():
    @cuda.jit
    def rotate(steps):
        grid, i = cuda.cg.this_grid(), cuda.grid(1)
        for step in range(1, steps.shape[0]):
            steps[step, i] = steps[step - 1, (i + 40) % steps.shape[1]]
            grid.sync()

    steps = np.tile(np.arange(192), (4, 1))
    rotate[3, 64](steps)
    assert (steps[3] == (np.arange(192) + 120) % 192).all()


def test_a_reduction():
    assert cuda.reduce(lambda a, b: a + b)(np.arange(5000.0)) == 4999 * 2500


@cuda.jit(lineinfo=True)
def overrun(values):
    values[cuda.grid(1)] = 1  # at fault: overrun


@cuda.jit(lineinfo=True)
def race(values):
    seen = cuda.shared.array(64, np.int32)
    seen[cuda.threadIdx.x] = cuda.threadIdx.x
    values[cuda.threadIdx.x % 60] = seen[63 - cuda.threadIdx.x]  # at fault: race


if __name__ == "__main__":
    globals()[sys.argv[1]][1, 64](cuda.device_array(60, np.int32))
    cuda.synchronize()
