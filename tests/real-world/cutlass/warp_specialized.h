// One of CUTLASS's warp-specialised sm_90 matrix products, with TMA and `wgmma`. It prints a digest of the result, of
// inputs whose sums round, and counts the elements that are not near the host's.
#pragma once
#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/util/packed_stride.hpp>

#include "../../programs/kit.h"

using namespace cute;
using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;

template <class In, class LayoutB, class Out, class Tile, class Cluster, class Mainloop, class Ending>
int product(const char *name, int m, int n, int k) {
  constexpr int IN = 16 / sizeof(In), OUT = 16 / sizeof(Out);
  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
      float, float, Out, Row, OUT, Out, Row, OUT, Ending>::CollectiveOp;
  using Loop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, In, Row, IN, In, LayoutB, IN, float, Tile, Cluster,
      cutlass::gemm::collective::StageCount<3>, Mainloop>::CollectiveOp;
  using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Loop, Epilogue>;
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

  const Buffer<In> a(m * k, between(-1, 1)), b(k * n, between(-1, 1));
  const Buffer<Out> c(m * n, between(-1, 1)), d(m * n);
  const auto stride_a = cutlass::make_cute_packed_stride(typename Kernel::StrideA{}, {m, k, 1});
  const auto stride_b = cutlass::make_cute_packed_stride(typename Kernel::StrideB{}, {n, k, 1});
  const auto stride_c = cutlass::make_cute_packed_stride(typename Kernel::StrideC{}, {m, n, 1});
  typename Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm, {m, n, k, 1}, {a, stride_a, b, stride_b}, {{2.f, -1.f}, c, stride_c, d, stride_c}};
  // Few enough that a persistent block has several tiles.
  arguments.hw_info.sm_count = 2;
  const Buffer<char> workspace(Gemm::get_workspace_size(arguments) + 1);
  int wrong = Gemm().run(arguments, workspace.data) != cutlass::Status::kSuccess;
  d.show(name);
  const std::vector<In> left = a.read(), right = b.read();
  const std::vector<Out> addend = c.read(), result = d.read();
  for (int i = 0; i < m * n; i++) {
    double sum = 0;
    for (int j = 0; j < k; j++) sum += float(left[i / n * k + j]) * float(right[i % n * get<0>(stride_b) + j * get<1>(stride_b)]);
    wrong += !(fabs(float(result[i]) - (2 * sum - float(addend[i]))) < 0.25);
  }
  return wrong;
}
