"""Holds operators from PyTorch's OpInfo table against their results on the processor.

Arguments: a seed, how many operators it picks, and optionally the names of those among them to run.
"""

import random
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map

SAMPLES = 3
TYPES = [torch.float32, torch.int64, torch.complex64, torch.bool]


def is_comparable(op):
    """Results that are random or left unwritten are not."""
    is_random = "wrapper_set_seed" in getattr(op.op, "__code__", is_comparable.__code__).co_names
    return not (is_random or "empty" in op.name or op.name.startswith("resize"))


def type_of(op):
    both = op.supported_dtypes("cpu") & op.supported_dtypes("cuda")
    return next((dtype for dtype in TYPES if dtype in both), None)


def on_gpu(value):
    if isinstance(value, torch.Tensor):
        return value.cuda()
    return "cuda" if isinstance(value, (str, torch.device)) and str(value) == "cpu" else value


def compare(op):
    # Many samples are made with an SVD, which cuvet's cuSOLVER lacks.
    samples = list(op.sample_inputs("cpu", type_of(op)))
    for sample in random.Random(op.name).sample(samples, min(SAMPLES, len(samples))):
        arguments = ((sample.input, *sample.args), sample.kwargs)
        args, kwargs = tree_map(on_gpu, arguments)
        actual, expected = op(*args, **kwargs), op(*arguments[0], **arguments[1])
        actual, expected = (sample.output_process_fn_grad(result) for result in (actual, expected))
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True, check_device=False)


def main(seed, count, *names):
    warnings.simplefilter("ignore")
    chosen = random.Random(int(seed)).sample([op for op in op_db if is_comparable(op) and type_of(op)], int(count))
    chosen = [op for op in chosen if not names or op.full_name in names]
    failed = 0
    for op in chosen:
        try:
            compare(op)
            print("agrees", op.full_name, flush=True)
        except (AssertionError, RuntimeError) as error:
            failed += 1
            print("FAILS", op.full_name, " ".join(str(error).split())[:200], flush=True)
    print(len(chosen) - failed, "of", len(chosen), "agree")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
