// flags: -rdc=true
// Variables of every kind and calls through a pointer, after a device link.
#include "show.h"

__constant__ int offsets[2] = {100, 200};
static __device__ int hidden = 3;
__managed__ int total = 1;
__device__ __noinline__ int twice(int n) { return 2 * n + offsets[n & 1]; }
__device__ int (*chosen)(int) = twice;
template <class T> __global__ void gather(T n) { atomicAdd(&total, chosen(n + threadIdx.x) + hidden); }

int main() {
  int value = 40;
  VALUE(total);
  SHOW(cudaMemcpyToSymbol(hidden, &value, 4));
  gather<<<2, 3>>>(short(5));
  SHOW(cudaDeviceSynchronize()); VALUE(total);
  SHOW(cudaMemcpyFromSymbol(&value, offsets, 4, 4)); VALUE(value);
}
