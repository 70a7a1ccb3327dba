// Threads and callbacks that take turns in ways that look like races.
#include <unistd.h>

#include "../common.h"

__global__ void ticket_lock(int *next, volatile int *serving, int *sum) {
  int mine = atomicAdd(next, 1);
  while (*serving != mine) {}
  __threadfence();
  *sum += blockIdx.x;
  __threadfence();
  *serving = mine + 1;
}

__global__ void mailbox(volatile int *full, volatile int *letter, int *out) {
  for (int i = 0; i < 3; i++) {
    while (*full != (int)blockIdx.x) {}
    __threadfence();
    if (blockIdx.x == 0) *letter = i;
    else out[i] = *letter;
    __threadfence();
    *full = 1 - blockIdx.x;
  }
}

__global__ void each_warp_sets_it(int *out) {
  __shared__ int scale;
  if (threadIdx.x % 32 == 0) scale = out[0] + 3;
  __syncwarp();
  out[1 + threadIdx.x] = scale;
}

__global__ void twice(float *p) { p[threadIdx.x] *= 2; }

void produce(void *buffer) {
  usleep(20000);
  for (int i = 0; i < 1024; i++) ((float *)buffer)[i] = i;
}

int main() {
  ticket_lock<<<4, 1>>>(zeros<int>(1), zeros<int>(1), zeros<int>(1));
  mailbox<<<2, 1>>>(zeros<int>(1), zeros<int>(1), zeros<int>(3));
  each_warp_sets_it<<<1, 128>>>(zeros<int>(129));
  float *host, *device = unwritten<float>(1024);
  cudaStream_t stream;
  cudaMallocHost(&host, 4096);
  cudaStreamCreate(&stream);
  cudaLaunchHostFunc(stream, produce, host);
  cudaMemcpyAsync(device, host, 4096, cudaMemcpyHostToDevice, stream);
  twice<<<1, 32, 0, stream>>>(device);
  return cudaStreamSynchronize(stream);
}
