// Products in 32 bits, where little is known but the types.
#include <algorithm>
#include <cstdint>
#include <vector>
#include "check.h"

struct Tensor { float *data; std::vector<int64_t> sizes; int64_t size(int axis) const { return sizes[axis]; } int64_t stride(int axis) const; };

__device__ size_t offset_of(int row, int pitch) { return row * pitch; }  //~ warning index-overflow
__device__ size_t widened_first(int row, int pitch) { return size_t(row) * pitch; }
size_t bytes_of(int rows, int columns) { return rows * columns * sizeof(float); }  //~ warning index-overflow
size_t mebibytes(int count) { return count * 1024 * 1024; }  //~ warning index-overflow
void allocate(float **p, int batch, int rows, int columns) {
  check(cudaMalloc(p, rows * columns * sizeof(float)));
  check(cudaMalloc(p, batch * rows * columns * sizeof(float)));  //~ warning index-overflow
}
long long dot(const int *a, const int *b, int n) {
  long long sum = 0;
  for (int i = 0; i < n; ++i) sum += a[i] * b[i];
  return sum;
}
size_t in_a_volume(int z, int y, int height, int pitch) { return size_t(z * height + y) * pitch; }
size_t cast_too_late(int rows, int columns) { return size_t(rows * columns) * sizeof(int); }  //~ warning index-overflow
size_t pairs(int count) { return 2 * count; }
size_t of_bytes(uint8_t width, uint8_t height) { return width * height; }
static void require(bool holds) {
  if (holds) return;
  abort();
}
size_t tested(int rows, int columns) {
  require(rows <= 4096 && columns <= rows);
  return rows * columns;
}
template <class T> T area(T width, T height) {
  T product = width * height;
  return product;
}
size_t through_a_result(int width, int height) { return area(width, height); }  //~ warning index-overflow
size_t with_a_wide_instance(int width, int height) { return area<size_t>(width, height); }
size_t as_an_argument(int width, int height) { return std::max<size_t>(width * height, 1); }  //~ warning index-overflow

template <class T> __global__ void never_launched(T *out, int width) {
  const int64_t start = blockIdx.x * width;  //~ warning index-overflow
  out[start] = 0;
}
template <class T, int Rows> __global__ void tiled(T *out) {
  const int64_t start = blockIdx.x * Rows;
  out[start] = 0;
}
__global__ void narrow_count(float *out, int n) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 0;
}
__global__ void wide_count(float *out, size_t n) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;  //~ error index-overflow
  if (i < n) out[i] = 0;
}
__global__ void strides(float *out, int64_t n) {
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) out[i] = 0;  //~ warning index-overflow
}
template <unsigned Rows> __global__ void few_rows(float *out) {
  if (blockIdx.x >= Rows) return;
  size_t start = blockIdx.x * 65536;
  out[start] = 0;
}
template __global__ void few_rows<200>(float *);
__global__ void many_rows(float *out) {
  if (blockIdx.x >= 70000) return;
  size_t start = blockIdx.x * 65536;  //~ error index-overflow
  out[start] = 0;
}

__global__ void rows(float *out, int stride) {
  const int token = blockIdx.x, start = token * stride;  //~ warning index-overflow
  out[start + threadIdx.x] = 0;
}
__global__ void pages(float *cache, const int *table, int stride) {
  float *page = cache + table[blockIdx.x] * stride;  //~ warning index-overflow
  *page = 0;
}
__global__ void wide_rows(float *out, int stride) { out[int64_t(blockIdx.x) * stride] = 0; }
__global__ void plain_rows(float *out, int stride) { out[blockIdx.x * stride] = 0; }
__global__ void checked_rows(float *out, int stride) { out[blockIdx.x * stride] = 0; }
__global__ void known_rows(float *out, int stride) { out[int(blockIdx.x) * stride] = 0; }  //~ error index-overflow
__global__ void counted_rows(float *out, int64_t count, int stride) {
  const int row = blockIdx.x;
  if (row < count) out[row * stride] = 0;  //~ warning index-overflow
}
__global__ void elementwise(float *out, int width, int pitch) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i / width * pitch + i % width] = 0;
}
__global__ void by_kind(float *out, const int *kinds, int size) {
  out[kinds[blockIdx.x * blockDim.x + threadIdx.x] * size] = 0;
}
__global__ void capped(float *out, size_t n) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 0;
}

void launch(const Tensor &tensor, const int *table, int count, int stride) {
  const int64_t tokens = tensor.size(0), pitch = tensor.stride(0);
  rows<<<tokens, 256>>>(tensor.data, pitch);
  pages<<<count, 256>>>(tensor.data, table, pitch);
  wide_rows<<<tokens, 256>>>(tensor.data, pitch);
  elementwise<<<count, 256>>>(tensor.data, pitch, tokens);
  by_kind<<<count, 256>>>(tensor.data, table, pitch);
  plain_rows<<<count, 256>>>(tensor.data, stride);
  if (tokens * pitch < INT32_MAX) checked_rows<<<tokens, 256>>>(tensor.data, pitch);
  known_rows<<<50000, 256>>>(tensor.data, 50000);
  capped<<<std::min<int64_t>(tokens, 4096), 256>>>(tensor.data, tokens);
  LAUNCHED();
}
