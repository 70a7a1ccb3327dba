// flags: --default-stream per-thread
// Host threads with a default stream each, forks, output order, and calls from a static destructor.
#include <sys/wait.h>
#include <unistd.h>
#include <thread>
#include <vector>
#include "show.h"

__global__ void add(int* p, int amount) { *p += amount; }
__global__ void speak(int n) { printf("device %d\n", n); }

int sum(int amount) {
  int *p = nullptr, result = -1;
  if (cudaError_t status = cudaMalloc(&p, 4)) return -status;
  cudaMemsetAsync(p, 0, 4);
  for (int i = 0; i < 20; i++) add<<<1, 1>>>(p, amount);
  cudaMemcpy(&result, p, 4, cudaMemcpyDeviceToHost);
  cudaFree(p);
  return result;
}

void in_child(const char* when) {
  fflush(stdout);
  if (fork() == 0) { printf("child forked %s: %d\n", when, sum(2)); fflush(stdout); _exit(0); }
  wait(nullptr);
}

struct Late { ~Late() { printf("static destructor: %s\n", cudaGetErrorName(cudaErrorInvalidValue)); } } late;

int main() {
  in_child("before any call");
  int sums[6];
  std::vector<std::thread> threads;
  for (int i = 0; i < 6; i++) threads.emplace_back([&, i] { sums[i] = sum(i); });
  for (int i = 0; i < 6; i++) { threads[i].join(); VALUE(sums[i]); }
  in_child("later");
  int *p, value;
  cudaEvent_t event;
  cudaMalloc(&p, 4); cudaEventCreate(&event);
  speak<<<1, 1>>>(1); printf("host\n"); cudaStreamSynchronize(0); printf("after the stream\n");
  speak<<<1, 1>>>(2); cudaMemcpy(&value, p, 4, cudaMemcpyDeviceToHost); printf("after the copy\n");
  speak<<<1, 1>>>(3); cudaEventRecord(event); cudaEventSynchronize(event); printf("after the event\n");
  speak<<<1, 1>>>(4); while (cudaStreamQuery(0)) {} printf("after polling\n"); cudaDeviceSynchronize();
  speak<<<1, 1>>>(5); cudaFree(p); printf("after the free\n"); cudaDeviceSynchronize();
  speak<<<1, 1>>>(6); cudaDeviceReset(); printf("after the reset\n");
  speak<<<1, 1>>>(7);
}
