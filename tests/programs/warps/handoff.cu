// also on: sm_75 sm_100
// Lanes of one warp wait for each other: a chain of turns, and warp operations from different branches.
#include <cuda/atomic>

#include "../kit.h"

__global__ void wait_in_turn(unsigned *out) {
  __shared__ unsigned turn, value;
  if (threadIdx.x == 0) turn = blockDim.x - 1, value = 1;
  __syncthreads();
  cuda::atomic_ref<unsigned, cuda::thread_scope_block> current(turn);
  while (current.load(cuda::memory_order_acquire) != threadIdx.x) {}
  out[threadIdx.x] = value = value * 33 + threadIdx.x;
  current.fetch_sub(1, cuda::memory_order_release);
}

__global__ void meet_apart(const unsigned *in, unsigned *out) {
  unsigned v = in[threadIdx.x];
  if (v % 3 == 0) v = __shfl_xor_sync(~0u, v * 2, 1) / 7;
  else if (v % 3 == 1) {
    for (unsigned i = 0; i < v % 8; i++) v += in[i];
    v = __shfl_xor_sync(~0u, v, 2) + 1;
  } else v ^= __shfl_xor_sync(~0u, ~v, 7);
  out[threadIdx.x] = v;
}

int main() {
  Buffer<unsigned> in(64, any_word), out(64);
  wait_in_turn<<<1, 50>>>(out);
  out.show("turns");
  meet_apart<<<1, 64>>>(in, out);
  out.show("meetings");
}
