// Kernels that wait for each other and for the host. Each gives up in the end, so that nothing can hang.
#include <atomic>
#include <thread>
#include "show.h"

// Takes turns with another party: waits for `first`, `first + 2` and so on, and answers each with the next number.
__global__ void rally(volatile int* ball, int first, int* strokes) {
  for (int expected = first; expected < 8; expected += 2) {
    for (int patience = 1 << 23; *ball != expected; patience--) {
      if (!patience) return;
      __nanosleep(500);
    }
    ++*strokes;
    __threadfence_system();
    *ball = expected + 1;
  }
}

int *ball, *strokes;
void report(const char* what) {
  int counts[2];
  cudaDeviceSynchronize();
  cudaMemcpy(counts, strokes, 8, cudaMemcpyDeviceToHost);
  printf("%s: %d and %d\n", what, counts[0], counts[1]);
  cudaMemset(ball, 0, 4); cudaMemset(strokes, 0, 8); cudaDeviceSynchronize();
}
void play_on_host(volatile int* shared) {
  for (int expected = 0; expected < 8; expected += 2) {
    for (int patience = 100000; patience && *shared != expected; patience--) std::this_thread::sleep_for(std::chrono::microseconds(100));
    *shared = expected + 1;
  }
}

int main() {
  cudaStream_t left, right;
  cudaEvent_t event;
  cudaStreamCreate(&left); cudaStreamCreate(&right); cudaEventCreate(&event);
  cudaMalloc(&ball, 4); cudaMalloc(&strokes, 8);
  cudaMemset(ball, 0, 4); cudaMemset(strokes, 0, 8);
  rally<<<1, 1>>>(ball, 8, strokes); report("nothing to do");

  rally<<<1, 1, 0, left>>>(ball, 1, strokes); rally<<<1, 1, 0, right>>>(ball, 0, strokes + 1); report("two streams");

  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(left, cudaStreamCaptureModeGlobal);
  cudaEventRecord(event, left); cudaStreamWaitEvent(right, event);
  rally<<<1, 1, 0, left>>>(ball, 1, strokes); rally<<<1, 1, 0, right>>>(ball, 0, strokes + 1);
  cudaEventRecord(event, right); cudaStreamWaitEvent(left, event);
  cudaStreamEndCapture(left, &graph); cudaGraphInstantiate(&exec, graph);
  cudaGraphLaunch(exec, left); report("two branches");

  int* pinned;
  cudaHostAlloc(&pinned, 4, cudaHostAllocMapped); *pinned = 0;
  rally<<<1, 1, 0, left>>>(pinned, 1, strokes); play_on_host(pinned); report("pinned");
  static int own[2000];
  cudaHostRegister(own, sizeof own, cudaHostRegisterMapped);
  rally<<<1, 1, 0, left>>>(own + 1500, 1, strokes); play_on_host(own + 1500); report("registered");
  cudaHostUnregister(own); VALUE(own[1500]);

  *pinned = 7;
  rally<<<1, 1, 0, left>>>(ball, 7, strokes);
  SHOW(cudaStreamQuery(left));
  cudaMemcpyAsync(ball, pinned, 4, cudaMemcpyHostToDevice, right); report("released by a copy");
}
