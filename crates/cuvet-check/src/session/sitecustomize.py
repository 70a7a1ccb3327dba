"""Prepares PyTorch, Triton and CuPy to run under cuvet. Python imports it at start-up, from PYTHONPATH."""

from __future__ import annotations

import atexit
import ctypes
import faulthandler
import importlib.machinery
import importlib.util
import os
import signal
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

IS_CHECKED = bool(os.environ.get("CUVET_PYTHON_CHECKED"))
# Programs take real-time signals from the low end.
STACK_SIGNAL = signal.SIGRTMAX - 3
ALLOCATOR_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


def tell(event: str) -> None:
    try:
        with open(os.environ["CUVET_PYTHON_EVENTS"], "a") as events:
            events.write(event + "\n")
    except (KeyError, OSError):
        # The process has outlived cuvet, or has cleared its environment.
        pass


def show_stacks() -> None:
    """Lets cuvet's runtime ask for the Python stack of the thread that calls it."""
    make_file = getattr(ctypes.CDLL(None), "cuvet_guest_script_file", None)
    if make_file is not None and (file := make_file(STACK_SIGNAL)) >= 0:
        faulthandler.register(STACK_SIGNAL, file=file, all_threads=False)


def before_torch() -> None:
    """The caching allocator cuts tensors out of large blocks, in which an overrun would not show."""
    if IS_CHECKED and not any("backend:" in os.environ.get(name, "") for name in ALLOCATOR_VARIABLES):
        os.environ.update(dict.fromkeys(ALLOCATOR_VARIABLES, "backend:cudaMallocAsync"))


def after_torch(torch: Any) -> None:
    if torch.version.cuda is None:
        return
    # cuDNN needs a part of the driver that is not documented.
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)
    tell("cudnn")
    if IS_CHECKED:
        # The threads of the backward pass have no Python stack.
        torch.autograd.set_multithreading_enabled(False)
        tell("torch" if torch.cuda.get_allocator_backend() == "cudaMallocAsync" else "torch-pool")


def after_cupy(cupy: Any) -> None:
    cuda, pool = cupy.cuda, cupy.get_default_memory_pool()

    def allocate(size: int) -> Any:
        # A graph goes on using the temporaries of its capture, which only a pool keeps alive.
        is_capturing = cuda.get_current_stream().is_capturing()
        return pool.malloc(size) if is_capturing else cuda.MemoryPointer(cuda.Memory(size), 0)

    if IS_CHECKED:
        cuda.set_allocator(allocate)
        tell("cupy")
        atexit.register(lambda: tell("cupy" if cuda.get_allocator() is allocate else "cupy-pool"))


def after_cupy_nvrtc(nvrtc: Any) -> None:
    """CuPy looks NVRTC's functions up in that library itself, so cuvet would not see the PTX behind its cubins."""
    get_cubin, watched = nvrtc.getCUBIN, getattr(ctypes.CDLL(None), "nvrtcGetCUBIN", None)

    def get_watched_cubin(program: int) -> Any:
        cubin = get_cubin(program)
        if cubin and watched is not None:
            watched(ctypes.c_void_p(program), ctypes.create_string_buffer(len(cubin) + 1))
        return cubin

    nvrtc.getCUBIN = get_watched_cubin


def after_runtime_bindings(module: Any) -> None:
    """They hold a stripped copy of NVIDIA's runtime. Other modules, such as CuPy's, take its functions from this table."""
    from importlib.metadata import distributions

    # In CUDA 12, some of the names stand for other versions of their functions.
    if not any(found.version.startswith("13.") for found in distributions(name="cuda-bindings")):
        return
    runtime = ctypes.CDLL("libcudart.so.13")
    is_per_thread = os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "0") != "0"
    suffixes = ("_ptsz", "_ptds", "") if is_per_thread else ("",)
    for name, capsule in module.__pyx_capi__.items():
        served = [getattr(runtime, name + suffix) for suffix in suffixes if hasattr(runtime, name + suffix)]
        if served:
            ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), served[0])


def run_once(launch: Callable[[], Any], quantiles: Sequence[float] | None = None, **_: Any) -> float | list[float]:
    """Times mean nothing here, so an autotuner runs each candidate once, which checks it, and keeps the first."""
    launch()
    return [1.0] * len(quantiles) if quantiles else 1.0


def after_triton_driver(driver: Any) -> None:
    def small_buffer(_: Any) -> Any:
        return sys.modules["torch"].empty(1, device="cuda")

    driver.CudaDriver.get_benchmarker = lambda _: run_once
    # A benchmark clears 256 MB before each run, to empty a cache that is not there.
    driver.CudaDriver.get_empty_cache_for_benchmark = small_buffer


def after_inductor_benchmarks(module: Any) -> None:
    if hasattr(module, "benchmarker"):
        module.benchmarker.benchmark_gpu = run_once


BEFORE: dict[str, Callable[[], None]] = {"torch": before_torch}
AFTER: dict[str, Callable[[Any], None]] = {
    "torch": after_torch,
    "torch._inductor.runtime.benchmarking": after_inductor_benchmarks,
    "cuda.bindings.cyruntime": after_runtime_bindings,
    "cupy": after_cupy,
    "cupy_backends.cuda.libs.nvrtc": after_cupy_nvrtc,
    "triton.backends.nvidia.driver": after_triton_driver,
}


class Finder:
    """Finds those modules as the other finders do, and adds the steps around their loading."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in AFTER:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_with_steps(module: ModuleType) -> None:
            BEFORE.get(module.__name__, lambda: None)()
            execute(module)
            AFTER.get(module.__name__, lambda _: None)(module)

        loader.exec_module = execute_with_steps
        return spec


def run_hidden_namesake() -> None:
    """The program's own sitecustomize comes later on the path."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


# The interpreter takes its handler away as it ends, and the signal must then do no harm.
signal.signal(STACK_SIGNAL, signal.SIG_IGN)
show_stacks()
os.register_at_fork(after_in_child=show_stacks)
sys.meta_path.insert(0, Finder())
tell("started")
run_hidden_namesake()
