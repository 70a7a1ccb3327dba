// Prints what the runtime answers, so that a recording from a GPU can be compared line by line.
#pragma once
#include <cstdio>
#include <initializer_list>

inline void show(const char* what, cudaError_t status) {
  cudaError_t last = cudaGetLastError();
  printf("%s: %s", what, cudaGetErrorName(status));
  if (last != status) printf(", last error %s", cudaGetErrorName(last));
  printf("\n");
}
#define SHOW(...) show(#__VA_ARGS__, __VA_ARGS__)
#define LAUNCH(...) (__VA_ARGS__, show(#__VA_ARGS__, cudaPeekAtLastError()))
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
