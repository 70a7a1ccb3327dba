// What the device runtime's calls answer, errors included.
// flags: -rdc=true
#include <cstdio>

#define SHOW(call) { int status = call; printf("%s: %d, then %d\n", #call, status, (int)cudaGetLastError()); }
#define LAUNCH(...) { __VA_ARGS__; int peeked = cudaPeekAtLastError(), got = cudaGetLastError(); \
                      printf("%s: %d %d %d\n", #__VA_ARGS__, peeked, got, (int)cudaGetLastError()); }
#define VALUE(value) printf("%s = %lld\n", #value, (long long)(value))

__device__ int ran;
__global__ void tick() { atomicAdd(&ran, 1); }
__global__ void __launch_bounds__(64) bounded() { atomicAdd(&ran, 1); }
__global__ void roomy() { atomicAdd(&ran, 1); }
__global__ void tiled() { __shared__ int tile[100]; tile[threadIdx.x] = 1; __syncthreads(); ran += tile[0]; }

__global__ void launches() {
  LAUNCH(tick<<<0, 1>>>()) LAUNCH(tick<<<1, 0>>>()) LAUNCH(tick<<<1, 1025>>>()) LAUNCH(tick<<<dim3(1, 70000), 1>>>())
  LAUNCH(tick<<<1, dim3(1, 1, 65)>>>()) LAUNCH(tick<<<1, dim3(64, 32)>>>())
  LAUNCH(tick<<<0, 1>>>(); tick<<<1, 1>>>())
  LAUNCH(roomy<<<1, 1, 60000>>>())
}

__global__ void streams(int* p) {
  cudaStream_t stream;
  cudaEvent_t event;
  SHOW(cudaStreamCreateWithFlags(&stream, 0)) SHOW(cudaStreamCreateWithFlags(&stream, 2))
  SHOW(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking))
  SHOW(cudaEventCreateWithFlags(&event, 0)) SHOW(cudaEventCreateWithFlags(&event, 3))
  SHOW(cudaEventCreateWithFlags(&event, cudaEventDisableTiming))
  SHOW(cudaEventRecord(event, stream)) SHOW(cudaEventRecord(event, 0))
  SHOW(cudaStreamWaitEvent(stream, event, 0)) SHOW(cudaStreamWaitEvent(stream, event, 1))
  for (int kind = 0; kind < 6; kind++) SHOW(cudaMemcpyAsync(p, p + 4, 4, (cudaMemcpyKind)kind, stream))
  SHOW(cudaMemcpyAsync(p, p + 4, 0, cudaMemcpyDeviceToDevice, stream)) SHOW(cudaMemsetAsync(p, 0, 0, stream))
  SHOW(cudaEventDestroy(event)) SHOW(cudaStreamDestroy(stream))
}

__global__ void questions() {
  int number = -1;
  size_t size = 0;
  void* memory = &size;
  SHOW(cudaMalloc(&memory, 0)) VALUE(memory == nullptr); SHOW(cudaMalloc(&memory, 1 << 30)) VALUE(memory == nullptr);
  SHOW(cudaFree(nullptr))
  for (int limit = 1; limit < 6; limit++) { size = 7; SHOW(cudaDeviceGetLimit(&size, (cudaLimit)limit)) VALUE(size); }
  SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrMaxThreadsPerBlock, 0)) VALUE(number);
  SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 1)) SHOW(cudaDeviceGetAttribute(&number, (cudaDeviceAttr)999, 0))
  SHOW(cudaGetDevice(&number)) VALUE(number); SHOW(cudaGetDeviceCount(&number)) VALUE(number);
  SHOW(cudaRuntimeGetVersion(&number)) VALUE(number);
  cudaFuncCache cache;
  SHOW(cudaDeviceGetCacheConfig(&cache)) VALUE(cache);
  cudaFuncAttributes attributes;
  SHOW(cudaFuncGetAttributes(&attributes, tiled)) VALUE(attributes.sharedSizeBytes); VALUE(attributes.maxThreadsPerBlock);
  VALUE(attributes.ptxVersion); VALUE(attributes.binaryVersion);
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, tiled, 96, 20000)) VALUE(number);
  printf("%s: %s\n", cudaGetErrorName(cudaErrorInvalidConfiguration), cudaGetErrorString(cudaErrorInvalidConfiguration));
}

int main() {
  int *p, count;
  cudaMalloc(&p, 64);
  cudaMemset(p, 0, 64);
  cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 4096);
  cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 70000);
  launches<<<1, 1>>>(); cudaDeviceSynchronize();
  streams<<<1, 1>>>(p); cudaDeviceSynchronize();
  questions<<<1, 1>>>();
  int status = cudaMemcpyFromSymbol(&count, ran, sizeof count);
  VALUE(status); VALUE(count);
}
