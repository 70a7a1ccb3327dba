"""PyTorch, Triton and CuPy as their users write them. As a script it makes the mistake that its argument names."""

import sys

import cupy
import torch
import triton
import triton.language as tl
from torch.utils.cpp_extension import load_inline

SCALE = r"""
extern "C" __global__ void scale(float *x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 3;
}
"""
LAUNCH = "void triple(torch::Tensor x, int n) { scale<<<4, 64>>>(x.data_ptr<float>(), n); }"


def extension():
    return load_inline("triple", "void triple(torch::Tensor x, int n);", SCALE + LAUNCH, functions=["triple"])


@triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 256)], key=["n"])
@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)  # at fault: mask


def doubled(x, n):
    out = torch.empty(n, device="cuda")
    double[lambda config: (triton.cdiv(n, config["BLOCK"]),)](x, out, n)
    return out


def test_triton_with_its_autotuner():
    x = torch.arange(300.0, device="cuda")
    assert torch.equal(doubled(x, 300), 2 * x)


def test_a_training_step_agrees_with_the_processor():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv1d(4, 8, 3), torch.nn.GELU(), torch.nn.Flatten(), torch.nn.Linear(48, 5))
    x, labels = torch.randn(6, 4, 8), torch.arange(6) % 5

    def gradient(device):
        loss = torch.nn.functional.cross_entropy(model.to(device)(x.to(device)), labels.to(device))
        return torch.autograd.grad(loss, model[0].weight)[0].cpu()

    torch.testing.assert_close(gradient("cuda"), gradient("cpu"), rtol=1e-2, atol=1e-4)


def test_a_graphs_output_may_be_dropped_while_it_runs():
    x, graph = torch.ones(32, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = x + x
    graph.replay()
    x.copy_(y)
    del y
    assert x.prod() == 2**32


def test_attention_and_its_gradient():
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).cuda()
    layer(torch.randn(4, 32, 64, device="cuda")).square().mean().backward()
    assert layer.linear1.weight.grad.isfinite().all()


def test_compile():
    def step(x):
        return (x.sin() + 1).softmax(-1)

    x = torch.linspace(0, 9, 600).view(6, 100)
    torch.testing.assert_close(torch.compile(step)(x.cuda()).cpu(), step(x))


def test_an_extension():
    x = torch.ones(200, device="cuda")
    extension().triple(x, 200)
    assert x.sum() == 600


def test_cupy():
    x = cupy.ones(200, cupy.float32)
    cupy.RawKernel(SCALE, "scale")((4,), (64,), (x, 200))
    assert x.sum() == 600


def mask():
    doubled(torch.ones(200, device="cuda"), 210)


def unwritten():
    print((torch.empty(100, device="cuda") * 2).sum())  # at fault: unwritten


def streams():
    x = torch.ones(1000, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x.add_(1)  # at fault: streams


def in_extension():
    extension().triple(torch.ones(200, device="cuda"), 201)  # at fault: in_extension


def in_cupy():
    cupy.RawKernel(SCALE, "scale")((4,), (64,), (cupy.ones(200, cupy.float32), 201))  # at fault: in_cupy


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    torch.cuda.synchronize()
