// Which lanes run a function together is not fixed, if they call it from two places.
#include "../common.h"

__device__ __noinline__ unsigned together() { return __activemask(); }

__global__ void split(unsigned *out, unsigned *other) {
  if (threadIdx.x % 3) atomicOr(out, together() & 0x0ff0);
  else if (threadIdx.x & 4) other[threadIdx.x] = together() >> 16;
}

int main() {
  split<<<1, 32>>>(zeros<unsigned>(1), zeros<unsigned>(32));
  return cudaDeviceReset();
}
