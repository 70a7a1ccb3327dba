#include <iterator>
#include "check.h"

__global__ void clear(float *out, int n) { out[threadIdx.x % n] = 0; }  //~ error division-by-zero
__global__ void cells(char *out, size_t plane, int side) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  out[plane + at / side * side] = 0;
}

void by_calls(float *device) {
  float host[8], *pointer = host;
  int n = 8;
  void *wrong[] = {&pointer, &n}, *right[] = {&device, &n};
  check(cudaLaunchKernel((void *)clear, 1, 8, wrong, 0, 0));  //~ error host-pointer-to-kernel
  check(cudaLaunchKernel((void *)clear, 1, 8, right, 0, 0));
  cudaLaunchConfig_t config{};
  config.gridDim = 1;
  config.blockDim = dim3(1, 1, 128);
  check(cudaLaunchKernelEx(&config, clear, device, n));  //~ error launch-limits
  config.blockDim = 8;
  check(cudaLaunchKernelEx(&config, clear, host, n));  //~ error host-pointer-to-kernel
  check(cudaLaunchKernelEx(&config, clear, device, 0));
}

struct Checked { ~Checked() { LAUNCHED(); } };
struct Waited { ~Waited() { check(cudaDeviceSynchronize()); } };
void checked(float *device) { Checked guard; clear<<<1, 8>>>(device, 8); }
void waited(float *device) { Waited guard; clear<<<1, 8>>>(device, 8); }  //~ warning unchecked-launch

struct Matrix { float *cells; };
void sizes(int rows, int columns, float *device) {
  check(cudaMalloc(&on_device<Matrix>(1)->cells, sizeof(float)));  //~ error device-pointer-on-host
  float *managed, square[4][4] = {}, line[100] = {};
  check(cudaMallocManaged(&managed, rows * columns));  //~ error size-in-elements
  for (int i = 0; i < rows * columns; i++) managed[i] = 0;
  check(cudaMemcpy(device, line, std::size(line), cudaMemcpyHostToDevice));  //~ error size-in-elements
  check(cudaMemcpy2D(device, 512, square, 16, 16, 4, cudaMemcpyHostToDevice));
}
