// Kernels that are sent work while they run.
#include <atomic>
#include "../common.h"

struct Slot { volatile int full; int data[32], sum; };

// The blocks take turns, and only the host orders their uses of `total`.
__global__ void take_turns(Slot *slots, int *total, int jobs) {
  Slot *slot = slots + blockIdx.x;
  for (int job = blockIdx.x; job < jobs; job += gridDim.x) {
    while (!slot->full) {}
    __threadfence_system();
    for (int value : slot->data) *total += value;
    slot->sum = *total;
    __threadfence_system();
    slot->full = 0;
  }
}

// The flag and the data are in device memory, and come from another stream.
__global__ void receive(volatile int *flag, const int *data, int *out, volatile int *started) {
  if (threadIdx.x == 0) {
    *started = 1;
    while (!*flag) {}
    __threadfence();
  }
  __syncthreads();
  out[threadIdx.x] = *data + threadIdx.x;
}

__global__ void send(volatile int *flag, int *data) {
  *data = 7;
  __threadfence();
  *flag = 1;
}

int main() {
  Slot *slots;
  cudaMallocHost(&slots, 2 * sizeof(Slot));
  memset(slots, 0, 2 * sizeof(Slot));
  int *total = zeros<int>(1), *words = zeros<int>(34), sum = 0, expected = 0;
  take_turns<<<2, 1>>>(slots, total, 6);
  for (int job = 0; job < 6; job++) {
    Slot *slot = slots + job % 2;
    for (int &value : slot->data) expected += value = job;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    slot->full = 1;
    while (slot->full) {}
    std::atomic_thread_fence(std::memory_order_seq_cst);
    sum = slot->sum;
  }
  cudaDeviceSynchronize();

  cudaStream_t waiter, sender;
  cudaStreamCreateWithFlags(&waiter, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&sender, cudaStreamNonBlocking);
  receive<<<1, 32, 0, waiter>>>(words, words + 1, words + 2, &slots->full);
  while (!slots->full) {}
  send<<<1, 1, 0, sender>>>(words, words + 1);
  cudaDeviceSynchronize();
  cudaFreeHost(slots), cudaFree(total), cudaFree(words);
  return sum != expected;
}
