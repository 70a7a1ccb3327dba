// Holds a library's results on the device against the standard library's on the host.
#pragma once
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <typeinfo>
#include <vector>

// Sizes below a warp, just over a tile, and of many tiles.
constexpr int SIZES[] = {1, 31, 4099, 50021};
inline int checks, failures;
inline const char* current_type;
inline int current_size;

inline void expect(const char* what, bool holds) {
  cudaError_t status = cudaDeviceSynchronize();
  checks++;
  if (holds && status == cudaSuccess) return;
  failures++;
  printf("FAILED %s for %d of type %s: %s\n", what, current_size, current_type, cudaGetErrorName(status));
}

// Whole numbers below `range`, so that sums of floats are exact in any order.
template <class T> std::vector<T> numbers(int count, unsigned range) {
  static unsigned state = 1;
  std::vector<T> values(count);
  for (T& value : values) value = T(((state = state * 1664525u + 1013904223u) >> 9) % range);
  return values;
}

template <class T> thrust::device_vector<T> upload(const std::vector<T>& values) { return {values.begin(), values.end()}; }
template <class T> T* raw(thrust::device_vector<T>& values) { return thrust::raw_pointer_cast(values.data()); }

// Whether the first `count` values on the device are the wanted ones.
template <class T> bool same(const thrust::device_vector<T>& got, const std::vector<T>& wanted, long count = -1) {
  thrust::host_vector<T> copy = got;
  return (count < 0 ? copy.size() : count) == wanted.size() && std::equal(wanted.begin(), wanted.end(), copy.begin());
}

template <class T> void each_size(void (*test)(int)) {
  current_type = typeid(T).name();
  for (int size : SIZES) test(current_size = size);
}
#define SWEEP(test, T) each_size<T>(test<T>)

inline int verdict() {
  printf("%d checks, %d failed\n", checks, failures);
  return failures > 0 || checks == 0;
}

struct IsLarge {
  template <class T> __host__ __device__ bool operator()(T value) const { return value > T(40); }
};
struct Larger {
  template <class T> __host__ __device__ T operator()(T a, T b) const { return a < b ? b : a; }
};
struct Descending {
  template <class T> __host__ __device__ bool operator()(T a, T b) const { return b < a; }
};
