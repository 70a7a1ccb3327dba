// Streams, events, callbacks and stream-ordered memory. A host function holds a stream up, so no kernel is needed.
#include <atomic>
#include <thread>
#include "show.h"

std::atomic<bool> released;
void hold(void*) { while (!released) std::this_thread::yield(); }
void say(void* text) { printf("%s\n", (char*)text); }
cudaStream_t blocking, loose;
void callback(cudaStream_t stream, cudaError_t status, void* data) {
  void* p;
  printf("callback: stream %d, status %d, data %d\n", stream == blocking, status, *(int*)data);
  SHOW(cudaMalloc(&p, 4));
}

int main() {
  unsigned flags;
  int priority, data = 5, *p, *q;
  float ms;
  cudaStream_t urgent;
  cudaEvent_t early, late, never, untimed;
  SHOW(cudaStreamCreateWithFlags(&loose, 2));
  SHOW(cudaStreamCreate(&blocking));
  SHOW(cudaStreamCreateWithFlags(&loose, cudaStreamNonBlocking));
  for (int wanted : {-100, -2, 3}) {
    cudaStreamCreateWithPriority(&urgent, 1, wanted); cudaStreamGetPriority(urgent, &priority); VALUE(priority);
    cudaStreamDestroy(urgent);
  }
  for (cudaStream_t s : {loose, blocking, cudaStreamLegacy, cudaStreamPerThread}) { cudaStreamGetFlags(s, &flags); VALUE(flags); }
  SHOW(cudaStreamDestroy(0));
  SHOW(cudaStreamDestroy(cudaStreamPerThread));
  SHOW(cudaEventCreateWithFlags(&early, 8));
  SHOW(cudaEventCreateWithFlags(&early, cudaEventInterprocess));
  cudaEventCreate(&early); cudaEventCreate(&late); cudaEventCreate(&never);
  cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
  SHOW(cudaEventQuery(never));
  SHOW(cudaEventSynchronize(never));
  SHOW(cudaEventRecord(nullptr));
  SHOW(cudaEventDestroy(nullptr));
  SHOW(cudaStreamWaitEvent(loose, never));
  SHOW(cudaStreamWaitEvent(loose, never, 8));
  SHOW(cudaEventRecordWithFlags(early, loose, cudaEventRecordExternal));
  cudaEventRecord(early); cudaEventRecord(untimed); cudaDeviceSynchronize();
  SHOW(cudaEventElapsedTime(&ms, early, never));
  SHOW(cudaEventElapsedTime(&ms, early, untimed));

  cudaLaunchHostFunc(blocking, hold, nullptr);
  cudaEventRecord(late, blocking);
  SHOW(cudaStreamQuery(blocking));
  SHOW(cudaStreamQuery(loose));
  SHOW(cudaStreamQuery(cudaStreamLegacy));
  SHOW(cudaStreamQuery(cudaStreamPerThread));
  SHOW(cudaEventQuery(late));
  SHOW(cudaEventElapsedTime(&ms, early, late));
  cudaStreamWaitEvent(loose, late);
  SHOW(cudaStreamQuery(loose));
  cudaLaunchHostFunc(blocking, say, (void*)"first");
  cudaLaunchHostFunc(cudaStreamLegacy, say, (void*)"second");
  SHOW(cudaStreamQuery(cudaStreamPerThread));
  cudaLaunchHostFunc(cudaStreamPerThread, say, (void*)"third");
  released = true;
  SHOW(cudaDeviceSynchronize());
  SHOW(cudaEventElapsedTime(&ms, early, late)); VALUE(ms > 0);
  cudaStreamAddCallback(blocking, callback, &data, 0);
  SHOW(cudaStreamSynchronize(blocking));
  SHOW(cudaStreamAddCallback(blocking, callback, &data, 1));
  SHOW(cudaLaunchHostFunc(blocking, nullptr, nullptr));

  cudaSetDevice(77);
  std::thread([] { VALUE(cudaPeekAtLastError()); }).join();
  VALUE(cudaGetLastError());

  cudaMemPool_t standard, pool, current;
  auto report = [](cudaMemPool_t pool) {
    for (int attribute = 1; attribute <= 8; attribute++) {
      unsigned long long value = 0;
      cudaMemPoolGetAttribute(pool, cudaMemPoolAttr(attribute), &value);
      printf("%llu%c", value, attribute == 8 ? '\n' : ' ');
    }
  };
  cudaDeviceGetDefaultMemPool(&standard, 0); report(standard);
  SHOW(cudaMallocAsync(&p, 0, loose)); VALUE(p == nullptr);
  SHOW(cudaFreeAsync(nullptr, loose));
  SHOW(cudaMallocAsync(&p, size_t(1) << 50, loose));
  SHOW(cudaMallocAsync(&p, 1000, loose)); report(standard);
  cudaMemsetAsync(p, 1, 1000, loose); cudaMemcpyAsync(&data, p, 4, cudaMemcpyDeviceToHost, loose); VALUE(data);
  SHOW(cudaFreeAsync(p, loose)); cudaStreamSynchronize(loose); report(standard);
  SHOW(cudaFreeAsync(&data, loose));
  cudaMalloc(&q, 4); SHOW(cudaFreeAsync(q, loose));
  cudaMallocAsync(&q, 4, loose); SHOW(cudaFree(q));
  cudaMemPoolProps properties = {};
  SHOW(cudaMemPoolCreate(&pool, &properties));
  properties.allocType = cudaMemAllocationTypePinned; properties.location.type = cudaMemLocationTypeDevice;
  SHOW(cudaMemPoolCreate(&pool, &properties));
  unsigned long long threshold = ~0ull, zero = 0;
  SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  SHOW(cudaMallocFromPoolAsync(&p, 40 << 20, pool, loose)); report(pool);
  cudaFreeAsync(p, loose); cudaStreamSynchronize(loose); report(pool);
  SHOW(cudaMemPoolTrimTo(pool, 0));
  SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &threshold));
  SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &zero)); report(pool);
  SHOW(cudaDeviceSetMemPool(0, pool)); cudaDeviceGetMemPool(&current, 0); VALUE(current == pool);
  SHOW(cudaMemPoolDestroy(standard));
  SHOW(cudaMemPoolDestroy(pool)); cudaDeviceGetMemPool(&current, 0); VALUE(current == standard);
}
