// Dynamic parallelism: each kind of device stream, events, copies, recursion, and the order of a grid's completion.
// flags: -rdc=true
// also on: sm_75 sm_120
#include <cstdio>

struct Step { char scale; double offset; short shift; };
__device__ int trail[16], length;
__global__ void mark(int value) { trail[atomicAdd(&length, 1)] = value; }
static __global__ void apply(int* p, Step step, char bias) { p[threadIdx.x] = p[threadIdx.x] * step.scale + step.offset + step.shift + bias; }
__global__ void reverse(int* p) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = p[threadIdx.x];
  __syncthreads();
  p[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}
__global__ void release(int* from, int* to) { *to = from[0] + from[3]; cudaFree(from); }
__device__ void (*table[])(int) = {mark};

// A grid is complete once its children and then its own tail launches are.
__global__ void nested(int value) {
  mark<<<1, 1, 0, cudaStreamTailLaunch>>>(value + 1);
  table[value / 100]<<<1, 1, 0, cudaStreamFireAndForget>>>(value);
}
__global__ void ordered() {
  nested<<<1, 1, 0, cudaStreamTailLaunch>>>(30);
  mark<<<1, 1, 0, cudaStreamTailLaunch>>>(40);
  nested<<<1, 1>>>(10);
  nested<<<1, 1>>>(20);
}

__global__ void streams(int* p) {
  p[threadIdx.x] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x != 3) return;
  cudaStream_t first, second;
  cudaEvent_t done;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
  int* scratch;
  cudaMalloc(&scratch, 16);
  apply<<<1, 8, 0, first>>>(p, Step{3, 2.0, -1}, 4);
  cudaMemsetAsync(p + 8, 1, 32, second);
  cudaEventRecord(done, first);
  cudaStreamWaitEvent(second, done, 0);
  reverse<<<1, 10, 40, second>>>(p);
  cudaMemcpyAsync(scratch, p + 2, 16, cudaMemcpyDeviceToDevice, second);
  cudaMemcpy2DAsync(p + 16, 16, p, 20, 8, 2, cudaMemcpyDeviceToDevice, second);
  cudaMemset2DAsync(p + 18, 16, 2, 4, 2, second);
  cudaMemset3DAsync(cudaPitchedPtr{p + 24, 8, 8, 2}, 3, cudaExtent{1, 1, 2}, second);
  cudaMemcpy3DParms box = {};
  box.srcPtr = {p, 8, 8, 2}, box.dstPtr = {p + 24, 8, 8, 2}, box.srcPos = {4, 1, 0}, box.dstPos = {0, 1, 0};
  box.extent = {4, 1, 2}, box.kind = cudaMemcpyDeviceToDevice;
  cudaMemcpy3DAsync(&box, second);
  release<<<1, 1, 0, cudaStreamTailLaunch>>>(scratch, p + 31);
  cudaEventDestroy(done), cudaStreamDestroy(first), cudaStreamDestroy(second);
}

__global__ void sort(unsigned* keys, int count) {
  unsigned pivot = keys[count - 1];
  int low = 0;
  for (int i = 0; i < count; i++) {
    unsigned key = keys[i];
    if (key < pivot || i == count - 1) keys[i] = keys[low], keys[low++] = key;
  }
  if (low > 2) sort<<<1, 1, 0, cudaStreamFireAndForget>>>(keys, low - 1);
  if (count - low > 1) sort<<<1, 1, 0, cudaStreamPerThread>>>(keys + low, count - low);
}

// The block that ends last launches the next round.
__device__ unsigned finished;
template <int BLOCKS> __global__ void halve(unsigned* sums, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count / 2) sums[i] += sums[i + count / 2];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && atomicInc(&finished, BLOCKS - 1) == BLOCKS - 1 && count > 2) {
    __threadfence();
    halve<BLOCKS><<<BLOCKS, 8>>>(sums, count / 2);
  }
}

int main() {
  int host[64], *device, count;
  cudaMalloc(&device, sizeof host);
  cudaMemset(device, 0, sizeof host);
  auto print = [&](int count) {
    for (int i = 0; i < count; i++) printf("%x%c", host[i], i + 1 < count ? ' ' : '\n');
  };
  ordered<<<1, 1>>>();
  cudaMemcpyFromSymbol(&count, length, sizeof count);
  cudaMemcpyFromSymbol(host, trail, sizeof trail);
  print(count);
  streams<<<1, 8>>>(device);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  print(32);
  for (int i = 0; i < 64; i++) host[i] = (i * 37 + 11) % 101;
  cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
  sort<<<1, 1>>>((unsigned*)device, 64);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  print(64);
  halve<4><<<4, 8>>>((unsigned*)device, 64);
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  print(1);
  printf("%s\n", cudaGetErrorName(cudaFree(device)));
}
