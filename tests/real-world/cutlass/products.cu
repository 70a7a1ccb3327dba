// CUTLASS's matrix products on plain cores and on tensor cores, in several types and layouts.
#include <cutlass/gemm/device/gemm_splitk_parallel.h>

#include "product.h"

using namespace cutlass;
using epilogue::thread::LinearCombination;
using Swizzle = gemm::threadblock::GemmIdentityThreadblockSwizzle<>;

template <class T, class A, class B, bool SPLITS = false>
using Plain = gemm::device::Gemm<T, A, T, B, T, Row, T, arch::OpClassSimt, arch::Sm50, Shape<32, 32, 8>, Shape<32, 16, 8>,
                                 Shape<1, 1, 1>, LinearCombination<T, 1>, Swizzle, 2, 1, 1, SPLITS>;

template <class In, class Out, class A, class B, class Arch, int K, class Instruction, int STAGES>
using Tensor = gemm::device::Gemm<In, A, In, B, Out, Row, Out, arch::OpClassTensorOp, Arch, Shape<64, 64, K>,
                                  Shape<32, 32, K>, Instruction, LinearCombination<Out, sizeof(Out) == 8 ? 1 : 4>,
                                  Swizzle, STAGES>;

using Parallel = gemm::device::GemmSplitKParallel<float, Row, float, Row, float, Row, float, arch::OpClassSimt,
                                                  arch::Sm50, Shape<32, 32, 8>, Shape<32, 16, 8>, Shape<1, 1, 1>>;

int main() {
  product<Plain<float, Column, Row>>("float");
  product<Plain<int, Row, Column>>("int");
  product<Plain<double, Row, Row, true>>("double, with slices that wait on a semaphore", 3);
  product<Parallel>("float, with slices that a second kernel adds", 4);
  product<Tensor<half_t, float, Row, Column, arch::Sm75, 32, Shape<16, 8, 8>, 2>>("f16 through registers");
  product<Tensor<half_t, float, Column, Row, arch::Sm80, 32, Shape<16, 8, 16>, 3>>("f16 through cp.async");
  product<Tensor<bfloat16_t, float, Row, Row, arch::Sm80, 32, Shape<16, 8, 16>, 3>>("bf16");
  product<Tensor<tfloat32_t, float, Row, Column, arch::Sm80, 16, Shape<16, 8, 8>, 3>>("tf32");
  product<Tensor<int8_t, int, Row, Column, arch::Sm80, 64, Shape<16, 8, 32>, 3>>("int8");
  product<Tensor<double, double, Column, Row, arch::Sm80, 16, Shape<8, 8, 4>, 3>>("f64");
  return failures;
}
