// How tensor cores align and round, on operands of many sizes, dense and sparse.
#include "../kit.h"

constexpr int WARPS = 48, WORDS = 13;

#define MMA(name, instruction) \
  __global__ void name(const unsigned *in, unsigned *out) { \
    const int thread = blockIdx.x * 32 + threadIdx.x; \
    const unsigned *x = in + thread * WORDS; \
    unsigned *d = out + thread * 4; \
    asm(instruction ";" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) \
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(x[4]), "r"(x[5]), "r"(x[6]), "r"(x[7]), "r"(x[8]), "r"(x[9]), \
          "r"(x[10]), "r"(x[11]), "r"(x[12])); \
  }
#define DENSE "mma.sync.aligned."
#define SPARSE "mma.sp::ordered_metadata.sync.aligned."
#define D4 " {%0,%1,%2,%3},"
#define C4 ",{%12,%13,%14,%15}"
MMA(f16_f32, DENSE "m16n8k16.row.col.f32.f16.f16.f32" D4 "{%4,%5,%6,%7},{%8,%9}" C4)
MMA(f16_f16, DENSE "m16n8k16.row.col.f16.f16.f16.f16 {%0,%1},{%4,%5,%6,%7},{%8,%9},{%12,%13}")
MMA(bf16, DENSE "m16n8k8.row.col.f32.bf16.bf16.f32" D4 "{%4,%5},{%8}" C4)
MMA(tf32, DENSE "m16n8k8.row.col.f32.tf32.tf32.f32" D4 "{%4,%5,%6,%7},{%8,%9}" C4)
MMA(fp8, DENSE "m16n8k32.row.col.f32.e5m2.e4m3.f32" D4 "{%4,%5,%6,%7},{%8,%9}" C4)
MMA(quads, DENSE "m8n8k4.col.row.f16.f16.f16.f16" D4 "{%4,%5},{%8,%9}" C4)
MMA(sparse_f16, SPARSE "m16n8k16.row.col.f32.f16.f16.f32" D4 "{%4,%5},{%8,%9}" C4 ",%16,3")
MMA(sparse_bf16, SPARSE "m16n8k32.row.col.f32.bf16.bf16.f32" D4 "{%4,%5,%6,%7},{%8,%9,%10,%11}" C4 ",%16,1")
MMA(sparse_tf32, SPARSE "m16n8k16.row.col.f32.tf32.tf32.f32" D4 "{%4,%5,%6,%7},{%8,%9,%10,%11}" C4 ",%16,1")
MMA(sparse_s8, SPARSE "m16n8k32.row.col.satfinite.s32.s8.u8.s32" D4 "{%4,%5},{%8,%9}" C4 ",%16,1")
MMA(sparse_s4, SPARSE "m16n8k128.row.col.s32.s4.u4.s32" D4 "{%4,%5,%6,%7},{%8,%9,%10,%11}" C4 ",%16,0")

struct Format { int bits, exponent_bits; };
constexpr Format F16 = {16, 5}, BF16 = {16, 8}, F32 = {32, 8}, E5M2 = {8, 5};
enum Style { NEAR_ONE, ANY_FINITE, TINY, FEW_TINY_BITS, UNDERFLOWING, OVERFLOWING, SPECIAL, STYLES };

unsigned element(Format format, Style style, bool is_addend) {
  const unsigned fraction_bits = format.bits - 1 - format.exponent_bits, top = (1 << format.exponent_bits) - 1;
  const unsigned bias = top / 2, pick = next_random(), sign = next_random() % 2;
  unsigned fraction = next_random() % (1 << fraction_bits), exponent = bias - 2 + pick % 5;
  if (style == ANY_FINITE) exponent = pick % top;
  if (style == TINY) exponent = pick % 3;
  if (style == FEW_TINY_BITS) exponent = pick % 4 ? 0 : pick / 4 % 5, fraction = exponent || pick % 3 ? 0 : 1 << fraction % 2;
  if (style == FEW_TINY_BITS && is_addend) exponent = fraction = 0;
  if (style == UNDERFLOWING) exponent = is_addend ? pick % 2 : bias / 2 - pick % 8;
  if (style == OVERFLOWING) exponent = (is_addend ? top - 1 : bias + bias / 2) - pick % 3;
  if (style == SPECIAL && pick % 16 < 3) exponent = pick % 64 ? 0 : top, fraction = pick % 256 == 64;
  return sign << (format.bits - 1) | exponent << fraction_bits | fraction;
}

void exercise(const char *name, void (*kernel)(const unsigned *, unsigned *), Format factor, Format addend) {
  printf("%-12s", name);
  for (int style = 0; style < STYLES; style++) {
    Buffer<unsigned> out(WARPS * 32 * 4), in(WARPS * 32 * WORDS, [&](size_t i) {
      const unsigned pairs[] = {0x4, 0xe, 0x8, 0x9, 0xc, 0xd}, index = i % WORDS;
      const Format format = index == 12 ? Format{4, 0} : index < 8 ? factor : addend;
      unsigned word = 0;
      for (int bit = 0; bit < 32; bit += format.bits)
        word |= (index == 12 ? pairs[next_random() % (factor.bits == 32 ? 2 : 6)] : element(format, Style(style), index >= 8)) << bit;
      return word;
    });
    kernel<<<WARPS, 32>>>(in, out);
    printf(" %08x", out.digest());
  }
  printf(" %s\n", cudaGetErrorName(cudaGetLastError()));
}

int main() {
  exercise("f16 f32", f16_f32, F16, F32), exercise("f16 f16", f16_f16, F16, F16), exercise("bf16", bf16, BF16, F32);
  exercise("tf32", tf32, F32, F32), exercise("fp8", fp8, E5M2, F32), exercise("quads", quads, F16, F16);
  exercise("sparse f16", sparse_f16, F16, F32), exercise("sparse bf16", sparse_bf16, BF16, F32);
  exercise("sparse tf32", sparse_tf32, F32, F32), exercise("sparse s8", sparse_s8, E5M2, F32);
  exercise("sparse s4", sparse_s4, E5M2, F32);
}
