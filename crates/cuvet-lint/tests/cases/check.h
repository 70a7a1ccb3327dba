#pragma once
#include <cstdio>
#include <cstdlib>

inline void check(cudaError_t status) {
  if (status != cudaSuccess) std::exit(1);
}

#define TRY(call) \
  do { \
    cudaError_t status_ = (call); \
    if (status_ != cudaSuccess) return status_; \
  } while (0)

#define LAUNCHED() check(cudaGetLastError())

inline size_t never_used(int rows, int columns) { return rows * columns; }

template <class T> T *on_device(size_t count) {
  T *pointer = nullptr;
  check(cudaMalloc(&pointer, count * sizeof(T)));
  return pointer;
}
