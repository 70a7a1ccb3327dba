// flags: -G
// Here each atomic is a call, apart from the load that looks ahead of it.
#include "../common.h"

__global__ void greatest(float *result) {
  int *bits = (int *)result, old = *bits, assumed;
  do {
    assumed = old;
    old = atomicCAS(bits, assumed, __float_as_int(fmaxf(threadIdx.x, __int_as_float(assumed))));
  } while (assumed != old);
}

__global__ void claim(int *owners, int *count) {
  int slot = threadIdx.x % 8;
  if (owners[slot] == 0 && atomicCAS(&owners[slot], 0, 1) == 0) atomicAdd(count, 1);
}

int main() {
  greatest<<<2, 64>>>(zeros<float>(1));
  claim<<<2, 64>>>(zeros<int>(8), zeros<int>(1));
  return cudaDeviceSynchronize();
}
