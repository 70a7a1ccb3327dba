// Stores of one value do not race with each other, but they do with a reader that comes after none of them.
#include "../common.h"

__global__ void flag(const int *in, int *out) {
  __shared__ int any;
  if (threadIdx.x == 0) any = 0;
  __syncthreads();
  if (in[threadIdx.x] % 3 == 1) any = 1;
  out[threadIdx.x] = any;  //~ shared-race
}

__global__ void broadcast(float *x) {
  __shared__ float total;
  if (threadIdx.x < 32) total = x[0] + 1;
  x[64 + threadIdx.x] /= total;  //~ shared-race
}

__global__ void counted(float *data, int *count) {
  data[threadIdx.x] += 1;  //~ stream-race
  atomicAdd(count, 1);
}

int main() {
  flag<<<1, 64>>>(counting<int>(64), zeros<int>(64));
  broadcast<<<1, 128>>>(zeros<float>(192));
  float *data = zeros<float>(32);
  int *count = zeros<int>(1);
  cudaStream_t streams[2];
  for (cudaStream_t &stream : streams) cudaStreamCreate(&stream);
  for (cudaStream_t stream : streams) {
    counted<<<1, 32, 0, stream>>>(data, count);
    drain(stream);
  }
  cudaDeviceSynchronize();
}
