// with: clang@20
// flags: --offload-arch=sm_52
// verdict: launch
// Stores one value from the device and drops every status that the runtime returns.
#include <iostream>

__global__ void store(int *cell) { *cell = 42; }

int main() {
  int *cell = nullptr, seen = 0;
  cudaMalloc(&cell, sizeof seen);
  store<<<1, 1>>>(cell); //~ launch-failure
  cudaGetLastError();
  cudaDeviceSynchronize();
  cudaMemcpy(&seen, cell, sizeof seen, cudaMemcpyDeviceToHost); //~ uninitialized-global
  std::cout << "stored: " << seen << std::endl;
  return seen != 42;
}
