// A pool may take a piece back while its stream still uses it, and a pointer to a piece's end may start the next.
#include "../common.h"
#include "../pool.h"

__global__ void reverse(const int *end, int *out) { out[threadIdx.x] = end[-1 - (int)threadIdx.x] + 1; }

int main() {
  Pool pool(4096);
  int *a = pool.take(64), *b = pool.take(64), *c = pool.take(64);
  reverse<<<1, 64>>>(a + 64, c);
  pool.give_back(a);
  reverse<<<1, 64>>>(c + 64, b);
  // This one is not described, which gets a note.
  int *both = zeros<int>(256);
  reverse<<<1, 64>>>(both + 64, both + 128);
  cudaDeviceSynchronize();
}
