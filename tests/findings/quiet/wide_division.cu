// nvcc writes these as inline assembly whose carries cross statements, which is no fault of the user's.
#include "../common.h"

__global__ void scale(long long *values, long long times, double over) {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  __int128 wide = values[lane] * (__int128)times, divisor = over;
  values[lane] = wide / divisor + wide % 10 + (long long)(double)wide;
}

int main() {
  long long *values = counting<long long>(3, -1);
  scale<<<1, 3>>>(values, 1000000000039, -3e5);
  return cudaFree(values);
}
