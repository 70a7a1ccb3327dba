// What nvcc reads and clang, left to itself, does not.
#include <cuda/std/type_traits>
#include "check.h"

#ifndef __NVCC__
#error this project needs nvcc
#endif

struct Scratch { int counts[4]; };
__global__ void child(int *p) { *p = 1; }
__global__ void parent(int *p) {
  extern __shared__ Scratch scratch;
  scratch.counts[0] = 1;
  child<<<1, 1>>>(p);
  child<<<1, 2048, 0, cudaStreamTailLaunch>>>(p);  //~ error launch-limits
}

void launch(int *p, unsigned n, cudaStream_t stream) {
  child<<<{n, 2}, {8, 8}, 0, stream>>>(p); child<<<n, {64, 32}, 0, stream>>>(p);  //~ error launch-limits
  child << <1, 4096, 0, stream >> > (p);  //~ error launch-limits
  [&] { child<<<1, 1>>>(p); }();
  [&](cudaStream_t own) { child<<<1, 1>>>(p); }(stream);  //~ warning default-stream
  LAUNCHED();
  printf("%ld", time(nullptr) / (n - n));  //~ error division-by-zero
}
