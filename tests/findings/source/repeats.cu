// runs: changed unwritten beside
// A launch that equals earlier ones is not run again, which must hide none of these.
#include "../common.h"

constexpr int N = 4096;

__global__ void gather(const int *in, const int *indices, int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int value = in[indices[i]];  //~ out-of-bounds
  out[i] = value * value;      //~ uninitialized-global
}

__global__ void twice(const int *in, int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = 2 * in[i];
}

int main(int argc, char **argv) {
  int *in = zeros<int>(N), *indices = counting<int>(N), *out = unwritten<int>(N), past = N;
  for (int turn = 0; turn < 8; turn++) gather<<<N / 256, 256>>>(in, indices, out);
  RUN("changed") cudaMemcpy(indices + 77, &past, sizeof past, cudaMemcpyHostToDevice);
  // The bytes stay zeros.
  RUN("unwritten") cudaMemcpy(in, unwritten<int>(N), 64, cudaMemcpyDeviceToDevice);
  gather<<<N / 256, 256>>>(in, indices, out);
  RUN("beside") {
    cudaStream_t other;
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    int *copy = unwritten<int>(N);
    cudaDeviceSynchronize();
    for (int turn = 0; turn < 8; turn++) twice<<<N / 256, 256, 0, other>>>(indices, copy);
    cudaDeviceSynchronize();
    twice<<<N / 256, 256, 0, other>>>(indices, copy);
    drain(other);
    cudaMemsetAsync(copy, 1, 64);  //~ stream-race
  }
  cudaDeviceSynchronize();
}
