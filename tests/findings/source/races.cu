// Races that lockstep, or the order of blocks, hides.
#include "../common.h"

__global__ void warp_synchronous(const int *in, int *out) {
  __shared__ int stage[32];
  volatile int *v = stage;
  v[threadIdx.x] = in[threadIdx.x];
  __syncwarp();
  for (int gap = 16; gap > 0; gap /= 2)
    if (threadIdx.x < 16) v[threadIdx.x] += v[threadIdx.x + gap]; //~ shared-race
  if (threadIdx.x == 0) *out = v[0];
}

__global__ void tile_reused(const int *in, int *out, int tiles) {
  __shared__ int tile[64];
  int sum = 0;
  for (int t = 0; t < tiles; t++) {
    tile[threadIdx.x] = in[t + threadIdx.x]; //~ shared-race
    __syncthreads();
    sum += tile[63 - threadIdx.x];
  }
  out[threadIdx.x] = sum;
}

__global__ void bytes_shifted(char *out) {
  __shared__ char text[65];
  text[threadIdx.x] = threadIdx.x;
  if (threadIdx.x > 0) out[threadIdx.x] = text[threadIdx.x - 1]; //~ shared-race
}

__global__ void flag_without_fence(int *data, int *flag, int *out) {
  if (blockIdx.x == 0) {
    *data = 42;
    atomicExch(flag, 1);
  } else {
    while (atomicAdd(flag, 0) == 0) {}
    __threadfence();
    *out = *(volatile int *)data; //~ global-race
  }
}

__global__ void fence_too_narrow(int *data, int *flag, int *out) {
  if (blockIdx.x == 0) {
    *data = 43;
    __threadfence_block();
    atomicExch(flag, 1);
  } else {
    while (atomicAdd(flag, 0) == 0) {}
    __threadfence();
    *out = *(volatile int *)data; //~ global-race
  }
}

__global__ void atomic_too_narrow(int *total) {
  atomicAdd_block(total, 1); //~ global-race
}

__global__ void cleared_by_first_block(int *total) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *total = 0;
  __syncthreads();
  atomicAdd(total, 1); //~ global-race
}

__global__ void in_place(int *data, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int next = i + 1 < count ? data[i + 1] : 0;
  __syncthreads();
  data[i] = next; //~ global-race
}

__global__ void produce(int *data) { data[threadIdx.x] = 1; }
__global__ void consume(const int *data, int *out) { out[threadIdx.x] = data[threadIdx.x]; } //~ stream-race

int main() {
  int *in = counting<int>(128), *out = zeros<int>(128);
  warp_synchronous<<<1, 32>>>(in, out);
  tile_reused<<<1, 64>>>(in, out, 2);
  bytes_shifted<<<1, 64>>>((char *)out);
  flag_without_fence<<<2, 1>>>(zeros<int>(1), zeros<int>(1), out);
  fence_too_narrow<<<2, 1>>>(zeros<int>(1), zeros<int>(1), out);
  atomic_too_narrow<<<2, 32>>>(out);
  cleared_by_first_block<<<2, 32>>>(out);
  in_place<<<2, 64>>>(in, 128);
  cudaDeviceSynchronize();

  cudaStream_t side;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  produce<<<1, 32>>>(in);
  drain(side);
  consume<<<1, 32, 0, side>>>(in, out);
  cudaDeviceSynchronize();

  int *pinned;
  cudaMallocHost(&pinned, 128);
  cudaMemcpyAsync(pinned, in, 128, cudaMemcpyDeviceToHost, side);
  printf("%d\n", pinned[0]); //~ stream-race
  cudaDeviceSynchronize();
}
