// CUTLASS's main loop with no wait before it releases a stage.
#include <cute/arch/mma_sm90_gmma.hpp>

template <> CUTE_HOST_DEVICE void cute::warpgroup_wait<1>() {}

#include "warp_specialized.h"

int main() {
  using namespace cutlass;
  return ::product<half_t, Column, half_t, Shape<_128, _128, _64>, Shape<_1, _1, _1>, gemm::KernelTmaWarpSpecializedCooperative,
                   epilogue::TmaWarpSpecializedCooperative>("cooperative", 128, 128, 512) != 0;
}
