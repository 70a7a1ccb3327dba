// runs: overrun freed copy
// Errors that only a pool's own description of its pieces can show.
#include "../common.h"
#include "../pool.h"

__global__ void fill(int *out) {
  out[threadIdx.x] = 1;  //~ out-of-bounds
}

__global__ void copy(const int *in, int *out) {
  out[threadIdx.x] = in[threadIdx.x];  //~ use-after-free
}

int main(int argc, char **argv) {
  Pool pool(4096);
  int *a = pool.take(64), *b = pool.take(64), host[65];
  RUN("overrun") fill<<<1, 65>>>(a);
  RUN("freed") pool.give_back(a), copy<<<1, 64>>>(a, b);
  RUN("copy") fill<<<1, 64>>>(a), cudaMemcpy(host, a, sizeof host, cudaMemcpyDeviceToHost);  //~ out-of-bounds
  cudaDeviceSynchronize();
}
