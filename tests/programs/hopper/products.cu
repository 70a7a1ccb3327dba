// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a]
// `wgmma` in every type, dense and sparse, on random descriptors and on data from tame to wholly random.
#include "../hopper.h"
#include "../kit.h"

constexpr int TILE_WORDS = 4096, SUMS = 24, TRIALS = 12;

struct Trial {
  uint64_t a, b;
  int adds;
};

#define HALF_SUMS "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11}"
#define WORD_SUMS "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23}"
#define IN_REGISTERS ", {%24, %25, %26, %27}, %29"
#define IN_SHARED ", %28, %29"
#define SELECTOR(lanes) ", %30, " #lanes
#define SIX(first) "+r"(d[first]), "+r"(d[first + 1]), "+r"(d[first + 2]), "+r"(d[first + 3]), "+r"(d[first + 4]), "+r"(d[first + 5])

// A block has one trial: a tile, and for each thread A, the metadata and the sums.
#define PRODUCT(name, form, operands)                                                                                  \
  __global__ void name(const Trial *trials, const unsigned *in, unsigned *out) {                                       \
    __shared__ alignas(1024) unsigned tile[TILE_WORDS];                                                                \
    in += blockIdx.x * (TILE_WORDS + 128 * (5 + SUMS));                                                                \
    for (int i = threadIdx.x; i < TILE_WORDS; i += 128) tile[i] = in[i];                                               \
    fence_proxy();                                                                                                     \
    __syncthreads();                                                                                                   \
    unsigned a[5], d[SUMS];                                                                                            \
    for (int i = 0; i < 5; i++) a[i] = in[TILE_WORDS + 128 * i + threadIdx.x];                                         \
    for (int i = 0; i < SUMS; i++) d[i] = in[TILE_WORDS + 128 * (5 + i) + threadIdx.x];                                \
    const Trial trial = trials[blockIdx.x];                                                                            \
    const uint64_t start = descriptor(tile, 0, 0, 0);                                                                  \
    asm volatile("{.reg .pred p; setp.ne.u32 p, %31, 0; wgmma.fence.sync.aligned; wgmma.mma_async" form " " operands   \
                 "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;}"                                \
                 : SIX(0), SIX(6), SIX(12), SIX(18)                                                                    \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(trial.a + start), "l"(trial.b + start), "r"(a[4]),  \
                   "r"(trial.adds) : "memory");                                                                        \
    for (int i = 0; i < SUMS; i++) out[(blockIdx.x * SUMS + i) * 128 + threadIdx.x] = d[i];                            \
  }
#define DENSE(k) ".sync.aligned.m64n48k" #k
#define SPARSE(k) ".sp.sync.aligned.m64n48k" #k

// Each with the bits of its factors that a tame trial keeps, and those that it sets.
#define FORMS(X)                                                                                                       \
  X(f16, DENSE(16) ".f32.f16.f16", WORD_SUMS IN_SHARED ", p, 1, 1, 0, 0", 0x8fff8fff, 0x30003000)                      \
  X(f16_transposed, DENSE(16) ".f32.f16.f16", WORD_SUMS IN_SHARED ", p, -1, 1, 1, 1", 0x8fff8fff, 0x30003000)          \
  X(f16_to_f16, DENSE(16) ".f16.f16.f16", HALF_SUMS IN_REGISTERS ", p, -1, -1, 1", 0x8fff8fff, 0x30003000)             \
  X(bf16, DENSE(16) ".f32.bf16.bf16", WORD_SUMS IN_REGISTERS ", p, 1, -1, 0", 0x83ff83ff, 0x3c003c00)                  \
  X(tf32, DENSE(8) ".f32.tf32.tf32", WORD_SUMS IN_SHARED ", p, 1, 1", 0x83ffffff, 0x3c000000)                          \
  X(e4m3, DENSE(32) ".f32.e4m3.e4m3", WORD_SUMS IN_SHARED ", p, 1, 1", 0xbfbfbfbf, 0)                                  \
  X(e5m2, DENSE(32) ".f32.e5m2.e4m3", WORD_SUMS IN_REGISTERS ", p, -1, 1", 0xbfbfbfbf, 0)                              \
  X(e5m2_to_f16, DENSE(32) ".f16.e4m3.e5m2", HALF_SUMS IN_SHARED ", p, 1, 1", 0xbfbfbfbf, 0)                           \
  X(s8, DENSE(32) ".s32.s8.u8", WORD_SUMS IN_SHARED ", p", ~0u, 0)                                                     \
  X(u8_saturated, DENSE(32) ".satfinite.s32.u8.s8", WORD_SUMS IN_REGISTERS ", p", ~0u, 0)                              \
  X(b1, DENSE(256) ".s32.b1.b1.and.popc", WORD_SUMS IN_SHARED ", p", ~0u, 0)                                           \
  X(sparse_f16, SPARSE(32) ".f32.f16.f16", WORD_SUMS IN_SHARED SELECTOR(1) ", p, 1, 1, 1, 1", 0x8fff8fff, 0x30003000)  \
  X(sparse_bf16, SPARSE(32) ".f32.bf16.bf16", WORD_SUMS IN_REGISTERS SELECTOR(0) ", p, 1, 1, 0", 0x83ff83ff, 0x3c003c00) \
  X(sparse_tf32, SPARSE(16) ".f32.tf32.tf32", WORD_SUMS IN_REGISTERS SELECTOR(1) ", p, 1, 1", 0x83ffffff, 0x3c000000)  \
  X(sparse_e4m3, SPARSE(64) ".f32.e4m3.e4m3", WORD_SUMS IN_SHARED SELECTOR(0) ", p, 1, 1", 0xbfbfbfbf, 0)              \
  X(sparse_s8, SPARSE(64) ".s32.s8.s8", WORD_SUMS IN_REGISTERS SELECTOR(0) ", p", ~0u, 0)

#define DEFINE(name, form, operands, kept, set) PRODUCT(name, form, operands)
FORMS(DEFINE)

// Later trials start anywhere, with any offsets and with the swizzle's pattern shifted.
uint64_t random_descriptor(int trial) {
  const auto pick = [](unsigned count) -> uint64_t { return next_random() % count; };
  const uint64_t unit = trial < 4 ? 8 : 1, start = trial < 4 ? 64 * pick(3) : pick(128);
  const uint64_t leading = unit * pick(48 / unit), stride = unit * pick(48 / unit), first_row = trial % 5 == 4 ? pick(8) : 0;
  return start | leading << 16 | stride << 32 | first_row << 49 | pick(4) << 62;
}

void run(const char *name, void (*kernel)(const Trial *, const unsigned *, unsigned *), unsigned kept, unsigned set) {
  const int each = TILE_WORDS + 128 * (5 + SUMS), metadata = TILE_WORDS + 128 * 4;
  const Buffer<Trial> trials(TRIALS, [](size_t trial) { return Trial{random_descriptor(trial), random_descriptor(trial), trial % 5 != 0}; });
  const Buffer<unsigned> out(TRIALS * SUMS * 128), in(TRIALS * each, [=](size_t index) {
    const unsigned word = next_random(), kind = index / each % 4, at = index % each;
    if (at >= metadata && at < metadata + 128) {
      // The first two are all that `tf32` allows.
      const unsigned pairs[] = {4, 14, 8, 12, 9, 13};
      unsigned packed = 0;
      for (int i = 0; i < 8; i++) packed = packed << 4 | pairs[next_random() % (strstr(name, "tf32") ? 2 : 6)];
      return packed;
    }
    if (kind == 2) return word & 0x87878787 & next_random();
    if (kind == 3) return kept == ~0u && at >= metadata ? (word >> 31 ? 0x7fff0000 : 0x80000000) | (word & 0xffff) : word;
    return at < metadata ? (word & kept) | set : (word & 0x87ffbfff) | 0x38000000;
  });
  kernel<<<TRIALS, 128>>>(trials, in, out);
  out.show(name);
}

int main() {
#define RUN(name, form, operands, kept, set) run(#name, name, kept, set);
  FORMS(RUN)
}
