// runs: freed host misaligned assert trap deadlock device free
// Each of these ends the program or its use of the device.
#include <cassert>
#include "../common.h"

__global__ void touch_freed(int *p) { p[threadIdx.x] = 1; } //~ use-after-free
__global__ void touch_host(int *p) { p[threadIdx.x] = 1; } //~ host-pointer-to-kernel

__global__ void narrowed(const int *p, int *out) {
  int4 v = *(const int4 *)(p + 2); //~ misaligned
  *out = v.x + v.y;
}

__global__ void insist(int *p) { assert(p[threadIdx.x] < 7); } //~ device-assert
__global__ void give_up(int *p) { if (p[threadIdx.x] == 3) __trap(); } //~ trap

__global__ void wait_for_each_other(int *p) {
  if (threadIdx.x == 0) asm volatile("bar.sync 1, 64;"); //~ deadlock
  else if (threadIdx.x == 32) asm volatile("bar.sync 2, 64;");
}

int main(int argc, char **argv) {
  int *p = counting<int>(32), host[32];
  RUN("freed") {
    cudaFree(p);
    zeros<int>(32);
    touch_freed<<<1, 32>>>(p);
  }
  RUN("host") touch_host<<<1, 32>>>(host);
  RUN("misaligned") narrowed<<<1, 1>>>(p, p);
  RUN("assert") insist<<<1, 32>>>(p);
  RUN("trap") give_up<<<1, 32>>>(p);
  RUN("deadlock") wait_for_each_other<<<1, 64>>>(p);
  RUN("device") return p[1]; //~ device-pointer-on-host
  RUN("free") cudaFree(p + 1); //~ invalid-free
  cudaDeviceSynchronize();
}
