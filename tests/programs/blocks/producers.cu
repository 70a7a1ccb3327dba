// Warps with different jobs, joined by named barriers and by cuda::barrier.
#include <cuda/barrier>

#include "../kit.h"

__global__ void named(const unsigned *in, unsigned *out) {
  __shared__ unsigned slots[2][32];
  const unsigned lane = threadIdx.x % 32;
  unsigned sum = 0;
  for (unsigned round = 0; round < 6; round++) {
    const unsigned slot = round % 2, full = 1 + slot, empty = 3 + slot;
    if (threadIdx.x < 32) {
      if (round >= 2) asm volatile("bar.sync %0, 96;" ::"r"(empty) : "memory");
      slots[slot][lane] = in[round * 32 + lane];
      asm volatile("bar.arrive %0, 96;" ::"r"(full) : "memory");
    } else {
      asm volatile("bar.sync %0, 96;" ::"r"(full) : "memory");
      sum = sum * 5 + slots[slot][(lane + threadIdx.x / 32) % 32];
      if (round < 4) asm volatile("bar.arrive %0, 96;" ::"r"(empty) : "memory");
    }
  }
  out[threadIdx.x] = sum + __syncthreads_or(sum % 40 == 0) + 2 * __syncthreads_and(sum != 1);
}

__global__ void phased(const unsigned *in, unsigned *out) {
  __shared__ alignas(8) unsigned cells[2][70];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const unsigned t = threadIdx.x;
  if (t == 0) init(&barrier, blockDim.x);
  __syncthreads();
  unsigned sum = 0;
  for (unsigned round = 0; round < 4; round++) {
    if (t >= 70 - 10 * round) return barrier.arrive_and_drop();
    cuda::memcpy_async(&cells[round % 2][t], in + round * 30 + t, cuda::aligned_size_t<4>(4), barrier);
    auto token = barrier.arrive();
    sum *= 3;
    barrier.wait(std::move(token));
    out[t] = sum += cells[round % 2][(t + 9) % 40];
  }
}

int main() {
  Buffer<unsigned> in(192, any_word), out(96);
  named<<<1, 96>>>(in, out);
  out.show("named");
  phased<<<1, 70>>>(in, out);
  out.show("phased");
}
