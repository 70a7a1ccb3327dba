// CUTLASS's warp-specialised matrix products for Hopper, in two schedules. They are only compiled, for the scoreboard check.
// flags: -arch=sm_90a
#include <cutlass/cutlass.h>
#include <cutlass/device_kernel.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cutlass;
using cute::_1, cute::_2, cute::_64, cute::_128, cute::Shape;
using Row = layout::RowMajor;
using Cluster = Shape<_2, _1, _1>;

template <class Tile, class Schedule>
using Epilogue = typename epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float, half_t, Row, 8,
    half_t, Row, 8, Schedule>::CollectiveOp;

template <class Tile, class Schedule>
using Mainloop =
    typename gemm::collective::CollectiveBuilder<arch::Sm90, arch::OpClassTensorOp, half_t, Row, 8, half_t,
                                                 layout::ColumnMajor, 8, float, Tile, Cluster,
                                                 gemm::collective::StageCount<3>, Schedule>::CollectiveOp;

template <class Tile, class Main, class Last>
using Product = gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop<Tile, Main>, Epilogue<Tile, Last>>;

using Cooperative =
    Product<Shape<_128, _128, _64>, gemm::KernelTmaWarpSpecializedCooperative, epilogue::TmaWarpSpecializedCooperative>;
using Pingpong = Product<Shape<_64, _128, _64>, gemm::KernelTmaWarpSpecializedPingpong, epilogue::TmaWarpSpecialized>;

void *kernels[] = {(void *)device_kernel<Cooperative>, (void *)device_kernel<Pingpong>};
