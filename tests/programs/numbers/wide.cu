// also on: sm_120
// 128-bit arithmetic, divisions of every width, and the packed integer intrinsics.
#include "../kit.h"

using u64 = unsigned long long;

__global__ void compute(const u64 *in, u64 *out) {
  const int t = threadIdx.x;
  const u64 a = in[t], b = in[t + 1] >> t % 60 | 1;
  const unsigned x = a, y = b, z = a >> 32;
  u64 *o = out + 12 * t;
  const __int128 product = (__int128)(long long)a * (long long)b;
  o[0] = (unsigned __int128)product % (a >> 3 | 1), o[1] = product / ((long long)b + 2) ^ product >> (t + 9);
  o[2] = (long long)a / (long long)b + (long long)a % -1000003 + a / 10, o[3] = __umul64hi(a, b) - __mul64hi(a, ~b);
  o[4] = int(x) / int(y >> 9 | 1) + short(x) % (signed char)(y | 1) + x % 7u, o[5] = __double_as_longlong(double(product));
  o[6] = __clzll(b) + 64 * __ffsll(a << t % 64) + __brevll(a) + __popcll(a), o[7] = (a << t % 64 | a >> (-t & 63)) + (product < (__int128)a << 40);
  o[8] = __dp4a(int(x), int(y), int(z)) ^ __dp2a_hi(x, y, z) ^ __mul24(x, y) ^ __sad(x, y, z) ^ __rhadd(x, z);
  o[9] = __vaddss4(x, y) ^ __vsubus2(x, z) ^ __vcmpgts4(y, z) ^ __vabsdiffs2(x, y) ^ __vavgu4(x, z) ^ __vsadu4(x, y);
  bool first, second;
  o[10] = __vimax3_s16x2_relu(x, y, z) ^ __viaddmin_s32(x >> 2, y >> 2, z) ^ __vibmax_u16x2(x, y, &first, &second);
  o[11] = first + 2 * second + 4 * llabs((long long)a >> 3) + max((long long)a, (long long)b);
}

int main() {
  Buffer<unsigned> in(2 * 101, any_word);
  Buffer<u64> out(12 * 100);
  compute<<<1, 100>>>((const u64 *)in.data, out);
  out.show("results");
}
