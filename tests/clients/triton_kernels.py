"""Writes the PTX that Triton makes of some everyday kernels into the folder that is named. It needs no GPU."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def add(a, b, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(a + at, inside) + tl.load(b + at, inside), inside)


@triton.jit
def softmax(scores, out, rows, width, pitch, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(scores + row * pitch + column, column < width, -float("inf"))
        weights = tl.exp(values - tl.max(values, 0))
        tl.store(out + row * pitch + column, weights / tl.sum(weights, 0), column < width)


@triton.jit
def layer_norm(rows, out, gain, bias, spreads, width, pitch, floor, BLOCK: tl.constexpr):
    start = tl.program_id(0) * pitch
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for first in range(0, width, BLOCK):
        column = first + tl.arange(0, BLOCK)
        values = tl.load(rows + start + column, column < width, 0.0).to(tl.float32)
        sums += values
        squares += values * values
    mean = tl.sum(sums, 0) / width
    scale = 1 / tl.sqrt(tl.sum(squares, 0) / width - mean * mean + floor)
    tl.store(spreads + tl.program_id(0), scale)
    for first in range(0, width, BLOCK):
        column = first + tl.arange(0, BLOCK)
        inside = column < width
        centred = tl.load(rows + start + column, inside, 0.0).to(tl.float32) - mean
        result = centred * scale * tl.load(gain + column, inside) + tl.load(bias + column, inside)
        tl.store(out + start + column, result, inside)


@triton.jit
def locked_sum(parts, totals, locks, width, BLOCK: tl.constexpr):
    column, slot = tl.arange(0, BLOCK), tl.program_id(0) % 4
    mine = tl.load(parts + tl.program_id(0) * width + column, column < width, 0.0)
    while tl.atomic_cas(locks + slot, 0, 1) == 1:
        pass
    place = totals + slot * width + column
    tl.store(place, tl.load(place, column < width) + mine, column < width)
    tl.debug_barrier()
    tl.atomic_xchg(locks + slot, 0)


@triton.jit
def dropout(values, out, count, chance, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.where(tl.rand(seed, at) > chance, tl.load(values + at, at < count) / (1 - chance), 0.0)
    tl.store(out + at, kept, at < count)


@triton.jit
def product(a, b, out, height, width, depth, a_pitch, b_pitch, out_pitch, TILE: tl.constexpr, STEP: tl.constexpr):
    across = tl.cdiv(width, TILE)
    row = tl.program_id(0) // across * TILE + tl.arange(0, TILE)
    column = tl.program_id(0) % across * TILE + tl.arange(0, TILE)
    k = tl.arange(0, STEP)
    left = a + (row % height)[:, None] * a_pitch + k[None, :]
    right = b + k[:, None] * b_pitch + (column % width)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for step in range(tl.cdiv(depth, STEP)):
        inside = k < depth - step * STEP
        sums = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), sums)
        left += STEP
        right += STEP * b_pitch
    inside = (row[:, None] < height) & (column[None, :] < width)
    tl.store(out + row[:, None] * out_pitch + column[None, :], sums.to(out.dtype.element_ty), inside)


@triton.jit
def attention(queries, keys, values, out, length, scale, TILE: tl.constexpr, HEAD: tl.constexpr):
    tile = tl.arange(0, TILE)[:, None] * HEAD + tl.arange(0, HEAD)[None, :]
    mine = tl.program_id(0) * TILE * HEAD + tile
    query = tl.load(queries + mine)
    peak, total = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
    sums = tl.zeros([TILE, HEAD], tl.float32)
    for first in range(0, length, TILE):
        scores = tl.dot(query, tl.trans(tl.load(keys + first * HEAD + tile))) * scale
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        total, peak = total * fade + tl.sum(weights, 1), higher
        sums = tl.dot(weights.to(tl.float16), tl.load(values + first * HEAD + tile), sums * fade[:, None])
    tl.store(out + mine, (sums / total[:, None]).to(tl.float16))


# Each with its file's name, its architecture, its parameters' types and its constants. A type that ends in `!` is
# promised to be a multiple of 16, as Triton assumes when the first call's is.
KERNELS = [
    ("add", add, 90, "*fp32! *fp32! *fp32! i32!", [1024]),
    ("softmax", softmax, 90, "*fp32! *fp32! i32 i32 i32", [1024]),
    ("softmax_aligned", softmax, 80, "*fp32! *fp32! i32 i32! i32!", [1024]),
    ("layer_norm", layer_norm, 90, "*fp16! *fp16! *fp16! *fp16! *fp32! i32! i32! fp32", [1024]),
    ("locked_sum", locked_sum, 90, "*fp32! *fp32! *i32! i32!", [256]),
    ("dropout", dropout, 120, "*fp32! *fp32! i32 fp32 i32", [256]),
    ("product", product, 80, "*fp16! *fp16! *fp16! i32! i32! i32! i32! i32! i32!", [128, 32]),
    ("product_tf32", product, 80, "*fp32! *fp32! *fp32! i32 i32 i32 i32 i32 i32", [64, 16]),
    ("attention", attention, 80, "*fp16! *fp16! *fp16! *fp16! i32! fp32", [64, 32]),
]

for name, kernel, sm, parameters, constants in KERNELS:
    types = parameters.split()
    signature = dict(zip(kernel.arg_names, [kind.rstrip("!") for kind in types] + ["constexpr"] * len(constants)))
    promises = {(index,): [["tt.divisibility", 16]] for index, kind in enumerate(types) if kind.endswith("!")}
    source = triton.compiler.ASTSource(
        kernel, signature, dict(zip(kernel.arg_names[len(types) :], constants)), promises
    )
    compiled = triton.compile(source, target=GPUTarget("cuda", sm, 32))
    (Path(sys.argv[1]) / f"{name}.sm_{sm}.ptx").write_text(compiled.asm["ptx"])
