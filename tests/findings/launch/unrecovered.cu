// verdict: launch
// runs: goes_on gives_up
// Launches that are refused, and whose work the program then does without.
#include <initializer_list>

#include "../common.h"

__global__ void fill(int *out, int count) { out[threadIdx.x] = count; }
__global__ void copy(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x]; }

int main(int argc, char **argv) {
  int *data = zeros<int>(32), *out = zeros<int>(32), seen;
  RUN("gives_up") {
    fill<<<1, 2048>>>(data, 1);  //~ launch-failure
    return cudaGetLastError() != cudaSuccess;
  }
  fill<<<1, 2048>>>(data, 1);  //~ launch-failure
  fill<<<1, 32>>>(data, 1);
  cudaGetLastError();

  for (int count : {0, 32}) {
    fill<<<1, count>>>(data, count);  //~ launch-failure
    if (cudaError_t error = cudaGetLastError()) puts(cudaGetErrorString(error));
  }

  fill<<<0, 32>>>(out, 2);  //~ launch-failure
  cudaGetLastError();
  cudaMemcpy(&seen, out, 4, cudaMemcpyDeviceToHost);
  fill<<<1, 32>>>(out, 2);

  fill<<<1, 32, 1 << 20>>>(data, 3);  //~ launch-failure
  cudaGetLastError();
  copy<<<1, 32>>>(data, out);
}
