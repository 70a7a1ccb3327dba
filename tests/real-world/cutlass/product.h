// Holds one of CUTLASS's matrix products against a loop on the host. The inputs are small whole numbers, so it is exact.
#pragma once
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/util/host_tensor.h>

#include <cstdio>

using Row = cutlass::layout::RowMajor;
using Column = cutlass::layout::ColumnMajor;
template <int M, int N, int K> using Shape = cutlass::gemm::GemmShape<M, N, K>;

inline int failures;

template <class Tensor> void fill(Tensor& tensor) {
  static unsigned state = 1;
  for (size_t i = 0; i < tensor.size(); i++)
    tensor.host_data(i) = typename Tensor::Element(int(((state = state * 1664525u + 1013904223u) >> 9) % 7) - 3);
  tensor.sync_device();
}

// The sizes are no multiples of a tile's. `rest` follows the epilogue's arguments.
template <class Gemm, class... Rest> void product(const char* name, Rest... rest) {
  const int m = 176, n = 144, k = 208;
  cutlass::HostTensor<typename Gemm::ElementA, typename Gemm::LayoutA> a({m, k});
  cutlass::HostTensor<typename Gemm::ElementB, typename Gemm::LayoutB> b({k, n});
  cutlass::HostTensor<typename Gemm::ElementC, typename Gemm::LayoutC> c({m, n}), d({m, n});
  fill(a), fill(b), fill(c), fill(d);
  using Scalar = typename Gemm::EpilogueOutputOp::ElementCompute;
  typename Gemm::Arguments arguments({m, n, k}, a.device_ref(), b.device_ref(), c.device_ref(), d.device_ref(),
                                     {Scalar(2), Scalar(-1)}, rest...);
  cutlass::device_memory::allocation<char> workspace(Gemm::get_workspace_size(arguments));
  int wrong = Gemm()(arguments, workspace.get()) != cutlass::Status::kSuccess;
  d.sync_host();
  for (int row = 0; row < m; row++)
    for (int column = 0; column < n; column++) {
      double sum = 0;
      for (int i = 0; i < k; i++) sum += double(a.at({row, i})) * double(b.at({i, column}));
      wrong += double(d.at({row, column})) != 2 * sum - double(c.at({row, column}));
    }
  printf("%s %s\n", wrong ? "FAILED" : "ok", name);
  failures += wrong > 0;
}
