// Inline assembly that breaks its contract, and works by luck.
#include "../common.h"

__global__ void written_sometimes(const int *in, int *out) {
  int value = in[threadIdx.x];
  asm("{ .reg .pred p; setp.lt.s32 p, %1, 10; @p mov.s32 %0, 10; }" : "=r"(value) : "r"(value)); //~ asm-constraint
  out[threadIdx.x] = value;
}

__global__ void read_first(const int *in, int *out) {
  int sum = 0;
  asm("add.s32 %0, %0, %1;" : "=r"(sum) : "r"(in[threadIdx.x])); //~ asm-constraint
  out[threadIdx.x] = sum;
}

__global__ void carry_across(const unsigned *in, unsigned *out) {
  unsigned low, high;
  asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(low) : "r"(in[0]), "r"(in[1]));
  asm volatile("addc.u32 %0, %1, %2;" : "=r"(high) : "r"(in[2]), "r"(in[3])); //~ asm-constraint
  out[0] = low, out[1] = high;
}

__global__ void no_clobber(int *cell, int *out) {
  asm volatile("st.global.u32 [%0], %1;" ::"l"(cell + threadIdx.x), "r"(5)); //~ asm-constraint
  out[threadIdx.x] = cell[threadIdx.x];
}

int main() {
  int *in = counting<int>(32), *out = zeros<int>(32);
  written_sometimes<<<1, 32>>>(in, out);
  read_first<<<1, 32>>>(in, out);
  carry_across<<<1, 1>>>((unsigned *)in, (unsigned *)out);
  no_clobber<<<1, 32>>>(in, out);
  cudaDeviceSynchronize();
}
