// CUTLASS's sm_90 products in three schedules, with ragged sizes. hopper.expected is what an H200 prints.
// flags: -arch=sm_90a
#include "warp_specialized.h"

int main() {
  using namespace cutlass;
  int wrong = ::product<half_t, Column, half_t, Shape<_128, _128, _64>, Shape<_2, _1, _1>, gemm::KernelTmaWarpSpecializedCooperative,
                        epilogue::TmaWarpSpecializedCooperative>("cooperative", 300, 200, 328);
  wrong += ::product<bfloat16_t, Row, float, Shape<_64, _128, _64>, Shape<_1, _1, _1>, gemm::KernelTmaWarpSpecializedPingpong,
                     epilogue::TmaWarpSpecialized>("ping-pong", 200, 264, 296);
  wrong += ::product<float_e4m3_t, Column, float, Shape<_64, _64, _128>, Shape<_1, _2, _1>, gemm::KernelTmaWarpSpecialized,
                     epilogue::NoSmemWarpSpecialized>("one tile a block", 100, 120, 656);
  return wrong != 0;
}
