// A one-pass scan in which each block waits for those before it, and the last to finish sums up.
#include "../kit.h"

constexpr unsigned BLOCKS = 40, THREADS = 64;
constexpr unsigned long long OWN = 1ull << 32, INCLUSIVE = 2ull << 32;
__device__ unsigned tickets, finished;
__device__ volatile unsigned long long states[BLOCKS];

__global__ void scan(const unsigned *in, unsigned *out) {
  __shared__ unsigned tile, before, sums[THREADS];
  const unsigned t = threadIdx.x;
  if (t == 0) tile = atomicAdd(&tickets, 1);
  __syncthreads();
  unsigned v = in[tile * THREADS + t];
  for (unsigned step = 1; step < THREADS; step *= 2) {
    sums[t] = v;
    __syncthreads();
    if (t >= step) v += sums[t - step];
    __syncthreads();
  }
  if (t == THREADS - 1) {
    states[tile] = OWN | v;
    unsigned total = 0;
    for (int other = tile - 1; other >= 0; other--) {
      unsigned long long state;
      while (!(state = states[other])) {}
      total += unsigned(state);
      if (state & INCLUSIVE) break;
    }
    states[tile] = INCLUSIVE | (total + v), before = total;
  }
  __syncthreads();
  out[tile * THREADS + t] = before + v;
  __threadfence();
  __syncthreads();
  if (t == 0 && atomicInc(&finished, BLOCKS) == BLOCKS - 1) {
    __threadfence();
    for (unsigned i = 0; i < BLOCKS; i++) out[BLOCKS * THREADS] ^= __ldcg(out + i * THREADS + 5);
  }
}

int main() {
  Buffer<unsigned> in(BLOCKS * THREADS, any_word), out(BLOCKS * THREADS + 1);
  scan<<<BLOCKS, THREADS>>>(in, out);
  out.show("scanned");
}
