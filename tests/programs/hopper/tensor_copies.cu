// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// Loads, stores and reductions of random tensors: every rank, type, swizzle, interleave and fill, tiled and im2col.
#include "../hopper.h"
#include "../kit.h"

constexpr int TILE_WORDS = 2560, TENSOR_WORDS = 1 << 14;
enum Mode { LOAD, STORE, LOAD_PIXELS, STORE_PIXELS, ADD, MIN, MAX, INC, DEC, AND, OR, XOR };

struct Copy {
  int mode, rank, offset, bytes, at[5];
  short shift[3];
};

#define ISSUE(wanted, dimensions, text)                                                                                \
  if (copy.mode == wanted && copy.rank == dimensions)                                                                  \
  asm volatile(text ::"r"(shared_address(tile) + copy.offset), "l"(&map), "r"(shared_address(&full)), "r"(copy.at[0]), \
               "r"(copy.at[1]), "r"(copy.at[2]), "r"(copy.at[3]), "r"(copy.at[4]), "h"(copy.shift[0]),                 \
               "h"(copy.shift[1]), "h"(copy.shift[2]) : "memory");
#define TILED(n, at)                                                                                                   \
  ISSUE(LOAD, n, "cp.async.bulk.tensor." #n "d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" at "}], [%2];") \
  ISSUE(STORE, n, "cp.async.bulk.tensor." #n "d.global.shared::cta.bulk_group [%1, {" at "}], [%0];")
#define PIXELS(n, at, shift)                                                                                           \
  TILED(n, at)                                                                                                         \
  ISSUE(LOAD_PIXELS, n, "cp.async.bulk.tensor." #n "d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {" at "}], [%2], {" shift "};") \
  ISSUE(STORE_PIXELS, n, "cp.async.bulk.tensor." #n "d.global.shared::cta.im2col_no_offs.bulk_group [%1, {" at "}], [%0];")
#define REDUCE(mode, name) ISSUE(mode, 2, "cp.reduce.async.bulk.tensor.2d.global.shared::cta." name ".bulk_group [%1, {%3, %4}], [%0];")

__global__ void move(const __grid_constant__ CUtensorMap map, Copy copy, const unsigned *in, unsigned *out) {
  __shared__ alignas(1024) unsigned tile[TILE_WORDS];
  __shared__ Barrier full;
  for (int i = threadIdx.x; i < TILE_WORDS; i += blockDim.x) tile[i] = in[i];
  if (threadIdx.x == 0) full.init(1);
  fence_proxy();
  __syncthreads();
  if (threadIdx.x == 0) {
    full.expect(copy.bytes);
    TILED(1, "%3") TILED(2, "%3, %4")
    PIXELS(3, "%3, %4, %5", "%8") PIXELS(4, "%3, %4, %5, %6", "%8, %9") PIXELS(5, "%3, %4, %5, %6, %7", "%8, %9, %10")
    REDUCE(ADD, "add") REDUCE(MIN, "min") REDUCE(MAX, "max") REDUCE(INC, "inc") REDUCE(DEC, "dec")
    REDUCE(AND, "and") REDUCE(OR, "or") REDUCE(XOR, "xor")
    commit_stores();
    wait_for_stores();
  }
  // A wrong count of bytes shows in the output, and does not hang the GPU.
  bool has_landed = false;
  for (int i = 0; i < 100 && !has_landed; i++) has_landed = full.test(0);
  for (int i = threadIdx.x; i < TILE_WORDS; i += blockDim.x) out[i] = out[i] * 31 + (has_landed ? tile[i] : 1);
}

int from(int low, int high) { return low + next_random() % (high - low + 1); }

// Many are zeros, infinities, NaNs or subnormals in any of the types.
unsigned awkward(size_t) {
  const unsigned word = next_random();
  return from(0, 2) ? word : from(0, 1) ? word & 0x807f807f : word | 0x7f807f80;
}

struct Case {
  CUtensorMap map;
  Copy copy;
};

// False if the tensor or its box would be too large.
bool draw(Case &drawn, void *tensor, int mode, int interleave, int type) {
  const int bytes_of[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4}, element = bytes_of[type], granule = 16 / element;
  const bool is_im2col = mode == LOAD_PIXELS || mode == STORE_PIXELS, loads = mode == LOAD || mode == LOAD_PIXELS;
  const int rank = mode >= ADD ? 2 : from(interleave || is_im2col ? 3 : 1, 5), unit = interleave ? 16 * interleave : element;
  const int swizzle = interleave == 2 ? 1 : from(0, 3), span = 16 << swizzle, first = !interleave;
  cuuint64_t sizes[5], strides[5];
  cuuint32_t box[5], steps[5];
  Copy copy = {mode, rank, 128 * from(0, 8)};
  for (int i = 0; i < rank; i++) {
    sizes[i] = from(1, i || interleave ? 7 : 200 / element), box[i] = from(1, 5), steps[i] = from(0, 2) ? 1 : from(2, 3);
    strides[i] = i ? strides[i - 1] * (sizes[i] + from(0, 1)) : (sizes[0] * unit + 31) / 32 * 32 + 32 * from(0, 1);
    copy.at[i] = from(loads ? -1 : 0, sizes[i] - 1);
  }
  box[0] = granule * (interleave ? from(1, 2) : swizzle ? (from(0, 1) ? span / 16 : from(1, span / 16)) : from(1, 10));
  if (!interleave) copy.at[0] = granule * from(loads ? -1 : 0, sizes[0] / granule);
  int rows = 1, row_bytes = interleave ? unit : box[0] * element, lower[3], upper[3];
  for (int i = first; i < rank; i++) rows *= interleave && i == rank - 2 ? 1 : (box[i] + steps[i] - 1) / steps[i];
  for (int i = 0; is_im2col && i < rank - 2; i++) {
    lower[i] = from(loads ? -2 : 0, 1), upper[i] = from(-2, loads), copy.shift[i] = from(0, 2);
    const int last = int(sizes[first + i]) + upper[i] - 1;
    if (last < lower[i]) return false;
    copy.at[first + i] = from(lower[i], last), rows = from(1, 30);
  }
  if (strides[rank - 1] > 4 * TENSOR_WORDS || rows * (row_bytes > span ? row_bytes : span) > 8192) return false;
  copy.bytes = loads ? rows * row_bytes : 0, drawn.copy = copy;
  const auto data = CUtensorMapDataType(type);
  const auto layout = CUtensorMapInterleave(interleave);
  const auto promotion = CUtensorMapL2promotion(from(0, 3));
  const auto fill = CUtensorMapFloatOOBfill(type >= 6 && from(0, 1));
  const CUresult status =
      is_im2col ? cuTensorMapEncodeIm2col(&drawn.map, data, rank, tensor, sizes, strides, lower, upper, row_bytes / element, rows,
                                          steps, layout, CUtensorMapSwizzle(swizzle), promotion, fill)
                : cuTensorMapEncodeTiled(&drawn.map, data, rank, tensor, sizes, strides, box, steps, layout,
                                         CUtensorMapSwizzle(swizzle), promotion, fill);
  if (status) printf("refused with %d\n", status);
  return !status;
}

void run(const char *name, int mode, int interleave, std::vector<int> types, int rounds) {
  const Buffer<unsigned> tensor(TENSOR_WORDS, awkward), in(TILE_WORDS, awkward), out(TILE_WORDS);
  for (int round = 0; round < rounds; round++)
    for (int type : types) {
      Case drawn;
      while (!draw(drawn, tensor, mode, interleave, type)) {}
      move<<<1, 64>>>(drawn.map, drawn.copy, in, out);
    }
  printf("%d ", interleave);
  (mode == LOAD || mode == LOAD_PIXELS ? out : tensor).show(name);
}

int main() {
  const std::vector<int> all = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  for (int interleave = 0; interleave < 3; interleave++) {
    run("loads", LOAD, interleave, all, interleave ? 2 : 6);
    run("stores", STORE, interleave, all, interleave ? 1 : 3);
    run("im2col loads", LOAD_PIXELS, interleave, all, interleave ? 2 : 6);
    run("im2col stores", STORE_PIXELS, interleave, all, interleave ? 1 : 3);
  }
  for (int type : {2, 3, 4, 6, 7, 8, 9, 10, 11, 12}) run("add", ADD, 0, {type}, 8);
  run("min", MIN, 0, {2, 3, 4, 5, 6, 9}, 3);
  run("max", MAX, 0, {2, 3, 4, 5, 6, 9}, 3);
  run("inc", INC, 0, {2}, 4);
  run("dec", DEC, 0, {2}, 4);
  for (int mode : {AND, OR, XOR}) run("bits", mode, 0, {2, 3, 4}, 2);
}
