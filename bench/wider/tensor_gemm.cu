// A half-precision matrix product on tensor cores. The inputs are small whole numbers, so floats give the same sums.
#include <mma.h>

#include "race.h"

using namespace nvcuda::wmma;
constexpr int N = 512;

// Each warp has one tile.
__global__ void multiply(const half *a, const half *b, float *c) {
  int row = blockIdx.y * 16, column = (blockIdx.x * 8 + threadIdx.x / 32) * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  for (int k = 0; k < N; k += 16) {
    load_matrix_sync(left, a + row * N + k, N);
    load_matrix_sync(right, b + k * N + column, N);
    mma_sync(sums, left, right, sums);
  }
  store_matrix_sync(c + row * N + column, sums, N, mem_row_major);
}

int main() {
  std::vector<float> a(N * N), b(N * N), c(N * N);
  for (int i = 0; i < N * N; i++) a[i] = 1 + mix(i) % 8, b[i] = 1 + mix(~i) % 8;
  half *left = upload(std::vector<half>(a.begin(), a.end())), *right = upload(std::vector<half>(b.begin(), b.end()));
  float *out = upload(c);
  auto host = [&] {
    for (int row = 0; row < N; row++)
      for (int k = 0; k < N; k++)
        for (int column = 0; column < N; column++) c[row * N + column] += a[row * N + k] * b[k * N + column];
  };
  return race(out, [&] { multiply<<<dim3(N / 128, N / 16), 256>>>(left, right, out); }, c, host);
}
