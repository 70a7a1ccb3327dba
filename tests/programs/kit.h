// What the test programs share: repeatable inputs, device buffers, and digests of results.
#pragma once
#include <cstdio>
#include <cstring>
#include <vector>

inline unsigned next_random() {
  static unsigned long long state = 1;
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return state >> 32;
}

// From `low` up to `high`.
inline float random_float(float low, float high) { return low + (high - low) * float(next_random() >> 8) / (1 << 24); }

template <class T> struct Buffer {
  T *data;
  size_t size;

  explicit Buffer(size_t size) : size(size) { cudaMalloc(&data, bytes()), cudaMemset(data, 0, bytes()); }
  template <class Make> Buffer(size_t size, Make make) : Buffer(size) {
    std::vector<T> values;
    for (size_t i = 0; i < size; i++) values.push_back(T(make(i)));
    cudaMemcpy(data, values.data(), bytes(), cudaMemcpyHostToDevice);
  }
  Buffer(const Buffer &) = delete;
  ~Buffer() { cudaFree(data); }

  size_t bytes() const { return size * sizeof(T); }
  operator T *() const { return data; }

  std::vector<T> read() const {
    std::vector<T> values(size);
    cudaMemcpy(values.data(), data, bytes(), cudaMemcpyDeviceToHost);
    return values;
  }

  unsigned digest() const {
    const std::vector<T> values = read();
    unsigned hash = 2166136261u;
    for (size_t i = 0; i < bytes(); i++) hash = (hash ^ reinterpret_cast<const unsigned char *>(values.data())[i]) * 16777619u;
    return hash;
  }

  void show(const char *name) const {
    const unsigned hash = digest();
    printf("%s %08x %s\n", name, hash, cudaGetErrorName(cudaGetLastError()));
  }
};

inline auto below(unsigned limit) { return [=](size_t) { return next_random() % limit; }; }
inline auto between(float low, float high) { return [=](size_t) { return random_float(low, high); }; }
inline unsigned any_word(size_t) { return next_random(); }
