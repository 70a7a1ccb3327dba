// Loops with uniform counters that lanes leave at different times, a dense jump table, and spilled registers.
#include "../kit.h"

__global__ void search(const unsigned *keys, int rounds, unsigned *out) {
  unsigned state = blockIdx.x * blockDim.x + threadIdx.x, *result = out + state;
  for (int round = 0; round < rounds; round++) {
    for (int i = 0; i < rounds; i++) {
      state = state * 31 + keys[round * rounds + i];
      if (state % 7 == 0) break;
      if (state % 5 == 0) continue;
      if (state % 211 == 0) { *result = round << 8 | i; return; }
      switch (state >> 8 & 15) {
#define CASE(n) case n: for (int k = state % (n % 3 + 2); k; k--) state = (state >> n % 5 ^ state << (n + 9)) + keys[n * 3]; break;
        CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(12) CASE(13)
      }
    }
  }
  *result = state;
}

__global__ void __maxnreg__(24) crowded(const unsigned *keys, unsigned *out) {
  unsigned v[48], sum = 0;
#pragma unroll
  for (int i = 0; i < 48; i++) v[i] = keys[(threadIdx.x + i) % 81];
  for (unsigned round = 0; round < threadIdx.x % 4; round++) {
#pragma unroll
    for (int i = 0; i < 48; i++) v[i] = v[i] > v[(i + 7) % 48] ? v[i] * v[(i + 13) % 48] : v[i] + round;
  }
#pragma unroll
  for (int i = 0; i < 48; i++) sum = sum * 3 + v[i];
  out[threadIdx.x] = sum;
}

int main() {
  Buffer<unsigned> keys(81, any_word), out(2 * 333);
  search<<<2, 333>>>(keys, 9, out);
  out.show("search");
  crowded<<<1, 50>>>(keys, out);
  out.show("crowded");
}
