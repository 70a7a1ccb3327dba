#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>

template <class T> T *unwritten(size_t count) {
  T *device;
  cudaMalloc(&device, count * sizeof(T));
  return device;
}

template <class T> T *zeros(size_t count) {
  T *device = unwritten<T>(count);
  cudaMemset(device, 0, count * sizeof(T));
  return device;
}

// first, first + 1, ...
template <class T> T *counting(size_t count, T first = 0) {
  T *host = (T *)malloc(count * sizeof(T)), *device = unwritten<T>(count);
  for (size_t i = 0; i < count; i++) host[i] = first + (T)i;
  cudaMemcpy(device, host, count * sizeof(T), cudaMemcpyHostToDevice);
  free(host);
  return device;
}

// cuvet lets all work finish here, yet that orders nothing. So the report does not depend on how streams interleave.
inline void drain(cudaStream_t stream) {
  void *pooled;
  cudaMallocAsync(&pooled, 1, stream);
  cudaFree(pooled);
}

#define RUN(name) if (argc > 1 && !strcmp(argv[1], name))
