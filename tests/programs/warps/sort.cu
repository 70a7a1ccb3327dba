// Warp sorts, segmented shuffles, matches and votes on 64-bit values.
#include "../kit.h"

__global__ void exchange(const unsigned *in, unsigned long long *out) {
  const unsigned t = threadIdx.y * blockDim.x + threadIdx.x, lane = t % 32;
  unsigned long long key = (unsigned long long)in[t] % 11 << 32 | in[t] % 3, *o = out + 4 * t;
  const unsigned peers = __match_any_sync(~0u, key);
  o[0] = __reduce_xor_sync(peers, t * t) + ((unsigned long long)__fns(peers, 0, 2) << 32);
  for (int size = 2; size <= 32; size *= 2)
    for (int step = size / 2; step; step /= 2) {
      const unsigned long long other = __shfl_xor_sync(~0u, key, step);
      key = !(lane & size) == !(lane & step) ? min(key, other) : max(key, other);
    }
  o[1] = key;
  o[2] = __double_as_longlong(__shfl_down_sync(~0u, double(key), 3, 8)) ^ __shfl_up_sync(~0u, t, in[0] % 5, 16);
  int same;
  const unsigned half = lane < 16 ? 0xffff : 0xffff0000;
  o[3] = __match_all_sync(half, key >> 35, &same) + same + 2 * __uni_sync(half, key & 1);
}

int main() {
  Buffer<unsigned> in(96, any_word);
  Buffer<unsigned long long> out(4 * 96);
  exchange<<<1, dim3(12, 8)>>>(in, out);
  out.show("results");
}
