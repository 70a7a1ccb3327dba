// Atomics of every width through global, shared and generic pointers, whose results no order changes.
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "../kit.h"

struct alignas(16) Cells {
  unsigned long long wide[2];
  float4 vector;
  long long least;
  double sum;
  unsigned wrapping, falling, bits;
  float single;
  half2 halves;
  nv_bfloat162 brains;
  half lone;
  unsigned short narrow;
  unsigned char bytes[4];
};

__device__ __noinline__ void update(Cells *c, int t) {
  atomicMin(&c->least, -1000000007ll * (t * 37 % 101)), atomicAdd(&c->sum, t * 0.25), atomicAdd(&c->single, float(t % 9));
  atomicInc(&c->wrapping, 16), atomicDec(&c->falling, 22), atomicXor(&c->bits, t * 0x9e3779b1u);
  atomicAdd(&c->halves, half2(t % 3, -(t % 2))), atomicAdd(&c->brains, nv_bfloat162(t % 2, t % 5 == 0)), atomicAdd(&c->lone, half(t % 4));
  for (unsigned short seen = 0, old; (old = atomicCAS(&c->narrow, seen, seen + t)) != seen;) seen = old;
  cuda::atomic_ref<unsigned char, cuda::thread_scope_device>(c->bytes[t % 4]).fetch_add(t, cuda::memory_order_relaxed);
}

__global__ void contend(Cells *out, unsigned *counts) {
  __shared__ Cells own;
  const int t = threadIdx.x;
  if (t == 0) own = {};
  __syncthreads();
  update(t % 3 ? &own : out, t);
  atomicAdd(&out->vector, float4{1, float(t), -0.5f, float(t % 2)});
  for (unsigned __int128 seen = 0, old; (old = atomicCAS((unsigned __int128 *)out->wide, seen, seen + ((unsigned __int128)t << 60))) != seen;) seen = old;
  // ptxas merges these within a warp.
  if (t % 4) atomicAdd(counts, 3), atomicAdd(counts + 1, t), atomicMax(counts + 2, t * 7 % 50), atomicOr_block(counts + 3, 1 << t % 29);
  counts[8 + atomicAdd(counts + 4, 1)] = 1;
  __syncthreads();
  if (t == 0) out[1] = own;
}

int main() {
  Buffer<Cells> out(2);
  Buffer<unsigned> counts(128);
  contend<<<1, 100>>>(out, counts);
  out.show("cells"), counts.show("counts");
}
