#pragma once
#include <vector>

#include "../common.h"

// Scattered values from `low` up to `high`.
template <class T> T *scattered(size_t count, double low, double high) {
  static unsigned state = 1;
  std::vector<T> host(count);
  for (T &value : host) value = low + (high - low) * ((state = state * 1664525 + 1013904223) >> 8) / (1 << 24);
  T *device = unwritten<T>(count);
  cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  return device;
}
