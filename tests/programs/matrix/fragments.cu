// Every wmma shape, type and layout: which elements each lane holds, and the product.
#include <mma.h>

#include "../kit.h"
using namespace nvcuda::wmma;

constexpr int STRIDE_BYTES = 288, WORDS = 32 * STRIDE_BYTES / 4, HELD = 16;

template <class Fragment> __device__ void keep(const Fragment &fragment, unsigned *held) {
  memcpy(held + threadIdx.x * HELD, fragment.x, sizeof fragment.x);
}

template <int M, int N, int K, class T, class Sum, class LayoutA, class LayoutB, int BITS>
__global__ void product(const unsigned *a, const unsigned *b, const unsigned *c, unsigned *d, unsigned *held, bool by_rows) {
  __shared__ alignas(32) unsigned staged[WORDS];
  for (int i = threadIdx.x; i < WORDS; i += 32) staged[i] = b[i];
  __syncwarp();
  fragment<matrix_a, M, N, K, T, LayoutA> left;
  fragment<matrix_b, M, N, K, T, LayoutB> right;
  fragment<accumulator, M, N, K, Sum> sums;
  using Stored = std::conditional_t<BITS < 8, int, typename decltype(left)::storage_element_type>;
  load_matrix_sync(left, (const Stored *)a, STRIDE_BYTES * 8 / BITS);
  load_matrix_sync(right, (const Stored *)staged, STRIDE_BYTES * 8 / BITS);
  load_matrix_sync(sums, (const Sum *)c, STRIDE_BYTES / sizeof(Sum), by_rows ? mem_row_major : mem_col_major);
  keep(left, held), keep(right, held + 32 * HELD), keep(sums, held + 64 * HELD);
  if constexpr (BITS == 1)
    by_rows ? bmma_sync(sums, left, right, sums, experimental::bmmaBitOpXOR) : bmma_sync(sums, left, right, sums, experimental::bmmaBitOpAND);
  else if constexpr (std::is_same_v<Sum, int>)
    by_rows ? mma_sync(sums, left, right, sums, true) : mma_sync(sums, left, right, sums);
  else
    mma_sync(sums, left, right, sums);
  store_matrix_sync((Sum *)d, sums, STRIDE_BYTES / sizeof(Sum), by_rows ? mem_col_major : mem_row_major);
}

// Any bits for integers, and floats of like size.
template <class T> unsigned word_of(size_t) {
  const unsigned bits = next_random();
  if (std::is_same_v<T, half>) return (bits & 0x8fff8fff) + 0x34003400;
  if (std::is_same_v<T, nv_bfloat16>) return (bits & 0x81ff81ff) + 0x3e803e80;
  if (std::is_same_v<T, float> || std::is_same_v<T, precision::tf32>) return (bits & 0x81ffffff) + 0x3e800000;
  if (std::is_same_v<T, double>) return (bits & 0x803fffff) + 0x3fd00000;
  return std::is_same_v<T, int> && bits % 2 ? 0x7fffc000 + (bits >> 17) : bits;
}

template <int M, int N, int K, class T, class Sum, int BITS, class LayoutA = row_major, class LayoutB = col_major>
void one_layout(const char *name) {
  Buffer<unsigned> a(WORDS, word_of<T>), b(WORDS, word_of<T>), c(WORDS, word_of<Sum>), d(WORDS), held(96 * HELD);
  printf("m%dn%dk%d %s %s.%s:", M, N, K, name, std::is_same_v<LayoutA, row_major> ? "row" : "col",
         std::is_same_v<LayoutB, row_major> ? "row" : "col");
  for (bool by_rows : {true, false}) {
    product<M, N, K, T, Sum, LayoutA, LayoutB, BITS><<<1, 32>>>(a, b, c, d, held, by_rows);
    printf(" held %08x product %08x", held.digest(), d.digest());
  }
  printf(" %s\n", cudaGetErrorName(cudaGetLastError()));
}

template <int M, int N, int K, class T, class Sum, int BITS = 8 * sizeof(T)> void both_layouts(const char *name) {
  one_layout<M, N, K, T, Sum, BITS>(name);
  one_layout<M, N, K, T, Sum, BITS, col_major, row_major>(name);
}

template <class T, class Sum> void all_shapes(const char *name) {
  both_layouts<16, 16, 16, T, Sum>(name), both_layouts<32, 8, 16, T, Sum>(name), both_layouts<8, 32, 16, T, Sum>(name);
}

int main() {
  all_shapes<half, float>("f16 f32"), all_shapes<half, half>("f16 f16"), all_shapes<nv_bfloat16, float>("bf16");
  all_shapes<signed char, int>("s8"), all_shapes<unsigned char, int>("u8");
  both_layouts<16, 16, 8, precision::tf32, float, 32>("tf32"), both_layouts<8, 8, 4, double, double>("f64");
  one_layout<8, 8, 32, experimental::precision::s4, int, 4>("s4"), one_layout<8, 8, 32, experimental::precision::u4, int, 4>("u4");
  one_layout<8, 8, 128, experimental::precision::b1, int, 1>("b1");
}
