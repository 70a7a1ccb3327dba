"""Correct cuda-core code, by each way from source to kernel. As a script it runs a kernel that ptxas gets wrong."""

import ctypes

import pytest
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Linker,
    LinkerOptions,
    Program,
    ProgramOptions,
    launch,
)

SQUARE = "__device__ int square(int x) { return x * x; }"
FILL = """__device__ int square(int x);
extern "C" __global__ void kernel(int term, int *out) { out[threadIdx.x] = square(threadIdx.x) + term; }"""
CLAMP = """extern "C" __global__ void kernel(int last, int *count) {
  atomicAdd(count, max(min(int(threadIdx.x), last), 0) == last);
}"""

device = Device()
device.set_current()
arch = f"sm_{device.arch}"


def compiled(source, form, **options):
    return Program(source, "c++", ProgramOptions(arch=arch, **options)).compile(form)


def results(code, number, through_graph=False):
    stream, buffer = device.create_stream(), LegacyPinnedMemoryResource().allocate(40, stream=device.default_stream)
    words = (ctypes.c_int * 10).from_address(int(buffer.handle))
    words[:] = [0] * 10
    target = stream.create_graph_builder().begin_building() if through_graph else stream
    launch(target, LaunchConfig(grid=1, block=10), code.get_kernel("kernel"), ctypes.c_int(number), buffer)
    if through_graph:
        target.end_building().complete().launch(stream)
    stream.sync()
    return list(words)


@pytest.mark.parametrize(("form", "through_graph"), [("ptx", False), ("cubin", False), ("cubin", True)])
def test_one_program(form, through_graph):
    assert results(compiled(SQUARE + FILL, form), 3, through_graph) == [i * i + 3 for i in range(10)]


@pytest.mark.parametrize("form", ["ptx", "ltoir", "cubin"])
def test_linked_programs(form):
    optimises = form == "ltoir" or None
    options = {"relocatable_device_code": True, "link_time_optimization": optimises}
    parts = [compiled(source, form, **options) for source in (SQUARE, FILL)]
    code = Linker(*parts, options=LinkerOptions(arch=arch, link_time_optimization=optimises)).link("cubin")
    assert results(code, 5) == [i * i + 5 for i in range(10)]


if __name__ == "__main__":
    results(compiled(CLAMP, "cubin"), 50)
