// Times as many launches as the first argument says. They are empty unless a second gives the megabytes of an
// allocation, of which each changes a few words.
#include "wider/race.h"

__global__ void empty() {}
__global__ void nudge(unsigned *data) { data[threadIdx.x] += 1; }

int main(int argc, char **argv) {
  unsigned *data = nullptr;
  if (argc > 2 && (cudaMalloc(&data, atol(argv[2]) * 1000000) || cudaMemset(data, 0, 4096))) return 1;
  auto launch = [&](int count) {
    for (int i = 0; i < count; i++) data ? nudge<<<1, 64>>>(data) : empty<<<1, 1>>>();
  };
  launch(1);
  report_time("kernel_seconds", [&] { launch(atoi(argv[1])); });
  return cudaFree(data) != cudaSuccess;
}
