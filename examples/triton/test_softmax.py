import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def softmax(rows, out, columns, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    x = tl.load(rows + start + i, mask=i < columns, other=-float("inf"))
    e = tl.exp(x - tl.max(x))
    tl.store(out + start + i, e / tl.sum(e), mask=i < columns)


@pytest.mark.parametrize("columns", [64, 100])
def test_softmax(columns):
    rows = torch.randn(8, columns, device="cuda")
    out = torch.empty_like(rows)
    softmax[(8,)](rows, out, columns, BLOCK=triton.next_power_of_2(columns))
    torch.testing.assert_close(out, rows.softmax(-1))
