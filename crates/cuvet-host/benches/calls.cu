// Times the runtime's commonest calls, each also as a multiple of a round trip that does no work.
#include <chrono>
#include <cstdio>

__global__ void empty(int* p, int n) {}

double round_trip;

template <class Call> void time(const char* what, Call call) {
  const int CALLS = 100000;
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < CALLS; i++) call();
  cudaDeviceSynchronize();
  double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / CALLS;
  if (!round_trip) round_trip = seconds;
  printf("%-24s %9.0f a second %6.1f round trips\n", what, 1 / seconds, seconds / round_trip);
}

int main() {
  int *p, *q, value;
  cudaMalloc(&p, 4);
  empty<<<1, 1>>>(p, 1);
  time("cudaGetLastError", [&] { cudaGetLastError(); });
  time("launch", [&] { empty<<<1, 1>>>(p, 1); });
  time("launch and synchronise", [&] { empty<<<1, 1>>>(p, 1); cudaDeviceSynchronize(); });
  time("copy of 4 bytes", [&] { cudaMemcpy(&value, p, 4, cudaMemcpyDeviceToHost); });
  time("cudaMalloc and cudaFree", [&] { cudaMalloc(&q, 4); cudaFree(q); });
  return cudaGetLastError();
}
