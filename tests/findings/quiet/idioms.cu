// Correct code that a naive checker would flag.
#include "../common.h"

struct Padded { char tag; int value; short rest; };
struct Bits { unsigned low : 3, middle : 9, high : 5; };

__global__ void padding(Padded *out, int *sums) {
  Padded item;
  item.tag = 1, item.value = threadIdx.x, item.rest = 2;
  out[threadIdx.x] = item;
  Bits bits;
  bits.middle = threadIdx.x;
  sums[threadIdx.x] = bits.middle + 1;
}

__global__ void padding_read(const Padded *in, Padded *out, int *sums) {
  Padded item = in[threadIdx.x];
  item.value += item.tag + item.rest;
  out[threadIdx.x] = item;
  sums[threadIdx.x] = item.value;
}

__global__ void dropped_result(const int *in, int *out, int count) {
  __shared__ int stage[64];
  if (threadIdx.x < count) stage[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  int doubled = 2 * stage[threadIdx.x];
  if (threadIdx.x < count) out[threadIdx.x] = doubled;
}

__global__ void early_return(const int *in, int *out, int count) {
  __shared__ int stage[64];
  if (threadIdx.x >= count) return;
  stage[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = stage[count - 1 - threadIdx.x];
}

__global__ void same_value(const int *in, int *found) {
  __shared__ int any;
  any = 0;
  __syncthreads();
  if (in[threadIdx.x] % 3 == 0) any = 1, *found = 1;
  __syncthreads();
  if (threadIdx.x == 0) found[1 + blockIdx.x] = any;
}

__global__ void last_block_sums(volatile int *partial, unsigned *ticket, int *total) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = blockIdx.x;
    __threadfence();
    is_last = atomicInc(ticket, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && threadIdx.x == 0) {
    int sum = 0;
    for (int i = 0; i < gridDim.x; i++) sum += partial[i];
    *total = sum, *ticket = 0;
  }
}

__global__ void locked(int *lock, int *total) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *(volatile int *)total += 1;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void polled(int *data, volatile int *flag, int *out) {
  if (blockIdx.x == 1) {
    data[threadIdx.x] = threadIdx.x;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) *flag = 1;
  } else {
    if (threadIdx.x == 0) while (*flag == 0) {}
    __threadfence();
    __syncthreads();
    out[threadIdx.x] = ((volatile int *)data)[63 - threadIdx.x];
  }
}

__global__ void swap_loop(const int *in, int *largest, int *least) {
  int seen = *largest, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(largest, assumed, max(assumed, in[threadIdx.x]));
  } while (seen != assumed);
  if (-in[threadIdx.x] < *least) atomicMin(least, -in[threadIdx.x]);
}

__global__ void within_warp(const int *in, int *out, int count) {
  __shared__ int stage[32];
  stage[threadIdx.x] = in[threadIdx.x];
  __syncwarp();
  int v = stage[threadIdx.x ^ 1];
  unsigned present = __ballot_sync(0xffffffff, threadIdx.x < count);
  if (threadIdx.x < count) {
    for (int gap = 16; gap > 0; gap /= 2) {
      int other = __shfl_down_sync(present, v, gap);
      if (threadIdx.x + gap < count) v += other;
    }
    out[threadIdx.x] = v;
  }
}

__global__ void neighbouring_bytes(unsigned char *text) { text[blockIdx.x * blockDim.x + threadIdx.x] ^= 0x20; }
__global__ void halves(const int *__restrict__ in, int *__restrict__ out) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void interleaved(int *data, int parity) { data[2 * threadIdx.x + parity] = parity; }

int main() {
  int *in = counting<int>(128), *out = zeros<int>(128);
  Padded *a = unwritten<Padded>(32), *b = unwritten<Padded>(32);
  padding<<<1, 32>>>(a, out);
  padding_read<<<1, 32>>>(a, b, out);
  padding_read<<<1, 32>>>(b, a, out);
  dropped_result<<<1, 64>>>(in, out, 40);
  early_return<<<1, 64>>>(in, out, 40);
  same_value<<<2, 64>>>(in, out);
  last_block_sums<<<9, 64>>>(unwritten<int>(9), zeros<unsigned>(1), out);
  locked<<<3, 40>>>(zeros<int>(1), out);
  polled<<<2, 64>>>(unwritten<int>(64), zeros<int>(1), out);
  swap_loop<<<2, 64>>>(in, zeros<int>(1), zeros<int>(1));
  within_warp<<<1, 32>>>(in, out, 20);
  neighbouring_bytes<<<3, 33>>>((unsigned char *)out);
  halves<<<1, 64>>>(out, out + 64);
  cudaStream_t streams[2];
  for (int parity = 0; parity < 2; parity++) {
    cudaStreamCreate(&streams[parity]);
    interleaved<<<1, 32, 0, streams[parity]>>>(out, parity);
  }
  halves<<<1, 64>>>(out, in);
  return cudaDeviceSynchronize();
}
