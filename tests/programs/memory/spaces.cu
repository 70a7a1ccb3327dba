// One generic pointer into each memory space, with narrow, vector and cache-hinted accesses.
#include "../kit.h"

struct Table { signed char bytes[16]; };
__constant__ Table in_constant = {{-1, 2, -3, 4, -5, 6, -7, 8, -9, 10, -11, 12, -13, 14, -15, 16}};
__device__ Table in_global = {{100, -100, 99, -99, 98, -98, 97, -97, 1, 1, 2, 3, 5, 8, 13, 21}};

__device__ __noinline__ int peek(const signed char *byte, int i) {
  const int space = __isGlobal(byte) + 2 * __isShared(byte) + 4 * __isLocal(byte);
  return *byte * 8 + (i % 5 < 3 ? space : 0);
}

__global__ void visit(const __grid_constant__ Table in_parameter, const uint4 *__restrict__ in, short4 *out) {
  __shared__ Table in_shared;
  const int t = threadIdx.x;
  Table in_local;
  for (int i = 0; i < 16; i++) in_local.bytes[(i * 7 + t) % 16] = i - t;
  if (t < 16) in_shared.bytes[t] = t * t;
  __syncthreads();
  const Table *tables[] = {&in_global, &in_shared, &in_local, &in_constant, &in_parameter};
  const uint4 wide = __ldcs(in + t);
  const short narrow = __ldg((const short *)in + 3 * t) + __ldlu((const unsigned char *)in + t) + __ldcv((const signed char *)in + 5 * t);
  __stwt(out + t, make_short4(peek(tables[t % 5]->bytes + t % 16, t), wide.x ^ wide.w >> 9, narrow, in_parameter.bytes[t % 13] + in_constant.bytes[t % 11]));
}

int main() {
  Buffer<unsigned> in(4 * 80, any_word);
  Buffer<short4> out(80);
  visit<<<1, 80>>>({{9, 8, 7, 6, 5, 4, 3, 2, 1, 0, -1, -2, -3, -4, -5, -6}}, (const uint4 *)in.data, out);
  out.show("visited");
}
