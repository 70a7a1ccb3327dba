// Times some work on the device and the same work in plain C++, and holds one result against the other.
#pragma once
#include <cuda_runtime.h>

#include <chrono>
#include <cstring>
#include <vector>

#include "../common.h"

template <class T> T *upload(const std::vector<T> &values) {
  T *device;
  cudaMalloc(&device, values.size() * sizeof(T));
  cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return device;
}

template <class Work> void report_time(const char *key, Work work) {
  cudaDeviceSynchronize();
  auto start = std::chrono::steady_clock::now();
  work();
  cudaDeviceSynchronize();
  fprintf(stderr, "%s %.6f\n", key, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

// Gives the exit status. The first launch of a kernel lowers it, so `device` runs once before it is timed.
template <class T, class Device, class Host> int race(T *got, Device device, const std::vector<T> &wanted, Host host) {
  device();
  // A launch that finds its memory untouched is not run again.
  std::vector<T> copy(wanted.size());
  cudaMemcpy(copy.data(), got, copy.size() * sizeof(T), cudaMemcpyDeviceToHost);
  cudaMemcpy(got, copy.data(), copy.size() * sizeof(T), cudaMemcpyHostToDevice);
  report_time("kernel_seconds", device);
  report_time("plain_seconds", host);
  if (cudaMemcpy(copy.data(), got, copy.size() * sizeof(T), cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  return memcmp(copy.data(), wanted.data(), copy.size() * sizeof(T)) != 0;
}
