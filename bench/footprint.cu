// Writes, then reads and rewrites, every word of as many megabytes as the argument says. That is the sanitizers'
// worst case. It reports the peak memory of its parent, which is cuvet.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <unistd.h>

__global__ void fill(unsigned *data, size_t count) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] = i;
}

__global__ void update(unsigned *data, size_t count) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] = data[i] * 3 + 1;
}

int main(int argc, char **argv) {
  size_t count = (argc > 1 ? atol(argv[1]) : 100) * 1000000 / sizeof(unsigned);
  unsigned *data;
  cudaMalloc(&data, count * sizeof *data);
  fill<<<(count + 255) / 256, 256>>>(data, count);
  update<<<(count + 255) / 256, 256>>>(data, count);
  if (cudaFree(data) != cudaSuccess) return 1;
  std::ifstream status("/proc/" + std::to_string(getppid()) + "/status");
  for (std::string line; std::getline(status, line);)
    if (line.rfind("VmHWM:", 0) == 0) fprintf(stderr, "peak_megabytes %.1f\n", atol(line.c_str() + 6) * 1024 / 1e6);
}
