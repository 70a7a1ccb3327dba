// also on: sm_75 sm_80 sm_100 sm_120
// What GPU generations compile in their own ways: values that a whole warp shares, 64-bit integers, paired floats,
// wide accesses, and the reserved shared memory.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "../kit.h"

namespace cg = cooperative_groups;

struct Shared { float f[8]; int i[8]; long long l[8]; };

__global__ void uniform(Shared s, int rounds, unsigned *out) {
  float x = s.f[0];
  int n = s.i[0];
  long long wide = s.l[0];
  for (int k = 0; k < rounds; k++) {
    const float y = s.f[k & 7];
    x = fmaf(x, 0.25f, y) > s.f[1] ? fminf(__fmul_rn(x, y), 9) : fmaxf(__fadd_rn(x, -y), floorf(fabsf(y)));
    n = abs(n - s.i[k & 7]) % 1000 + min(int(x), k) + max(n >> 3, s.i[2] & 63);
    wide = wide < s.l[k & 7] ? max(wide, -7ll) - n : (unsigned long long)wide / 2 + min(s.l[k & 7], 0x80000000ll);
    out[k * 32 + threadIdx.x] = __float_as_uint(__fadd_rn(x, n)) ^ threadIdx.x * n ^ wide ^ wide >> 32;
  }
}

__global__ void integers(const unsigned long long *in, unsigned long long *out) {
  const unsigned long long a = in[threadIdx.x], b = in[threadIdx.x + 1];
  const unsigned __int128 sum = ((unsigned __int128)a << 64 | b) - ((unsigned __int128)b << 60) + a;
  unsigned long long *o = out + 5 * threadIdx.x;
  o[0] = sum, o[1] = sum >> 64;
  o[2] = (long long)a < (long long)b ? min(a, 0xfffffff0ull) : max((long long)b, -5ll);
  o[3] = a > 0x80000000ull ? a + 0x80000000ull : b - 0x123456789ull;
  o[4] = __vabsdiffu4(a, b) + __vaddss4(a, b);
}

__global__ void floats(const double4_32a *in, float scale, double4_32a *out) {
  const double4_32a v = in[threadIdx.x];
  const float2 a{float(v.x), float(v.y)}, b{float(v.z), float(v.w)};
#if __CUDA_ARCH__ >= 1000
  const float2 r = __fadd2_rn(__fmul2_rz({a.y, a.x}, {3, 3}), __ffma2_rn({-a.x, -a.y}, b, {scale, scale}));
#else
  const float2 r{__fadd_rn(__fmul_rz(a.y, 3), fmaf(-a.x, b.x, scale)), __fadd_rn(__fmul_rz(a.x, 3), fmaf(-a.y, b.y, scale))};
#endif
  out[threadIdx.x] = {r.x, r.y, fmaxf(fmaxf(a.x, a.y), b.x), fminf(fminf(fabsf(a.x), -b.y), b.x)};
}

__global__ void tiles(const int *in, int *out) {
  extern __shared__ int staged[];
#if __CUDA_ARCH__ >= 800
  const auto block = cg::this_thread_block();
#else
  __shared__ cg::block_tile_memory<128> scratch;
  const auto block = cg::this_thread_block(scratch);
#endif
  staged[threadIdx.x] = in[threadIdx.x];
  block.sync();
  const int most = cg::reduce(cg::tiled_partition<64>(block), staged[127 - threadIdx.x], cg::greater<int>());
  out[threadIdx.x] = most + staged[threadIdx.x ^ 1];
}

int main() {
  Shared s;
  for (int k = 0; k < 8; k++) s.f[k] = random_float(-9, 9), s.i[k] = int(next_random()) >> 8, s.l[k] = int(next_random()) * 77ll;
  Buffer<unsigned> words(40 * 32);
  uniform<<<1, 32>>>(s, 40, words);
  words.show("uniform");

  Buffer<unsigned long long> longs(129, [](size_t i) { return next_random() * 0x9e3779b97f4a7c15ull >> i % 3 * 16; }), sums(5 * 128);
  integers<<<1, 128>>>(longs, sums);
  sums.show("integers");

  Buffer<double> numbers(4 * 64, between(-9, 9)), results(4 * 64);
  floats<<<1, 64>>>((double4_32a *)numbers.data, 0.3f, (double4_32a *)results.data);
  results.show("floats");

  Buffer<int> keys(128, below(100000)), tops(128);
  tiles<<<1, 128, 128 * sizeof(int)>>>(keys, tops);
  tops.show("tiles");
}
