// What stream capture records, and what breaks it.
#include <thread>
#include "show.h"

cudaStream_t s, side;
cudaEvent_t event, outside;
cudaGraph_t graph;
int *device, *pinned, host[4] = {1, 2, 3, 4};
void count(void* p) { ++*(int*)p; }
int status(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &status);
  return status;
}
#define DURING(mode, ...)                          \
  cudaStreamBeginCapture(s, cudaStreamCaptureMode##mode); \
  cudaEventRecord(event, s);                       \
  show(#mode " " #__VA_ARGS__, __VA_ARGS__);       \
  printf("  status %d", status(s));                \
  printf(", end %s\n", cudaGetErrorName(cudaStreamEndCapture(s, &graph))); cudaGetLastError()

int main() {
  int* p;
  float ms;
  size_t nodes;
  cudaStreamCaptureStatus seen;
  cudaStreamCreate(&s); cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaEventCreate(&event); cudaEventCreate(&outside); cudaEventRecord(outside, side);
  cudaMalloc(&device, 16); cudaMallocHost(&pinned, 16);
  SHOW(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
  SHOW(cudaStreamEndCapture(s, &graph));
  DURING(Global, cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
  DURING(Global, cudaMalloc(&p, 4));
  DURING(ThreadLocal, cudaMalloc(&p, 4));
  DURING(Relaxed, cudaMalloc(&p, 4));
  DURING(Global, cudaFree(p));
  DURING(Global, cudaMallocHost(&p, 4));
  DURING(Global, cudaStreamSynchronize(s));
  DURING(Relaxed, cudaStreamQuery(s));
  DURING(Global, cudaStreamSynchronize(side));
  DURING(Global, cudaStreamQuery(side));
  DURING(Relaxed, cudaStreamSynchronize(side));
  DURING(Relaxed, cudaDeviceSynchronize());
  DURING(Relaxed, cudaEventQuery(event));
  DURING(Relaxed, cudaEventSynchronize(event));
  DURING(Global, cudaEventSynchronize(outside));
  DURING(Global, cudaEventQuery(outside));
  DURING(Relaxed, cudaEventElapsedTime(&ms, event, outside));
  DURING(Global, cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
  DURING(Global, cudaMemsetAsync(device, 0, 4, cudaStreamLegacy));
  DURING(Global, cudaStreamIsCapturing(cudaStreamLegacy, &seen));
  DURING(Global, cudaMemsetAsync(device, 0, 4, side));
  DURING(Global, cudaMemsetAsync(device, 0, 400, s));
  DURING(Global, cudaStreamWaitEvent(s, outside));
  DURING(Global, cudaStreamWaitEvent(s, outside, cudaEventWaitExternal));
  DURING(Global, cudaStreamWaitEvent(side, event));
  DURING(Global, (cudaStreamWaitEvent(side, event), cudaMemsetAsync(device, 0, 4, side)));
  DURING(Global, (cudaStreamWaitEvent(side, event), cudaStreamEndCapture(side, &graph)));
  DURING(Global, (cudaStreamQuery(s), cudaMemsetAsync(device, 0, 4, s)));
  DURING(Global, cudaStreamAddCallback(s, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0));
  auto elsewhere = [&] { cudaError_t e; std::thread([&] { e = cudaMalloc(&p, 4); }).join(); return e; };
  DURING(Global, elsewhere());
  DURING(ThreadLocal, elsewhere());
  SHOW(cudaEventQuery(event));
  SHOW(cudaStreamWaitEvent(side, event));

  int calls = 0, source[4] = {1, 2, 3, 4};
  cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
  SHOW(cudaMallocAsync(&p, 16, s));
  SHOW(cudaMemcpyAsync(p, source, 16, cudaMemcpyHostToDevice, s));
  cudaEventRecord(event, s); cudaStreamWaitEvent(side, event); VALUE(status(side));
  cudaMemcpyAsync(pinned, p, 16, cudaMemcpyDeviceToHost, side);
  cudaMemcpyAsync(host, p, 16, cudaMemcpyDeviceToHost, s);
  cudaEventRecord(event, side); cudaStreamWaitEvent(s, event);
  cudaLaunchHostFunc(s, count, &calls);
  SHOW(cudaFreeAsync(p, s));
  SHOW(cudaStreamEndCapture(s, &graph)); VALUE(status(side));
  cudaGraphNode_t list[16];
  nodes = 16; cudaGraphGetNodes(graph, list, &nodes);
  for (size_t i = 0; i < nodes; i++) { cudaGraphNodeType type; cudaGraphNodeGetType(list[i], &type); VALUE(type); }
  cudaGraphExec_t exec;
  SHOW(cudaGraphInstantiate(&exec, graph));
  cudaGraphDestroy(graph);
  for (int round = 0; round < 2; round++) {
    source[3] += 10;
    SHOW(cudaGraphLaunch(exec, s)); cudaStreamSynchronize(s); VALUE(pinned[3]); VALUE(host[3]); VALUE(calls);
  }
  DURING(Global, cudaGraphLaunch(exec, s));
}
