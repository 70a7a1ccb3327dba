// CUB's block and warp collectives, and two device algorithms, on unusual types and sizes.
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/warp/warp_merge_sort.cuh>

#include "../kit.h"

constexpr int THREADS = 96, ITEMS = 3, COUNT = THREADS * ITEMS;

__global__ void collect(const double *in, short *out) {
  using Load = cub::BlockLoad<double, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<double, THREADS, ITEMS, short>;
  using Heads = cub::BlockDiscontinuity<double, THREADS>;
  using Scan = cub::BlockScan<short, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
  using Merge = cub::WarpMergeSort<short, ITEMS, 8>;
  __shared__ struct { Load::TempStorage load; Sort::TempStorage sort; Heads::TempStorage heads; Scan::TempStorage scan; Merge::TempStorage merge[THREADS / 8]; } room;
  double keys[ITEMS];
  short origins[ITEMS], ranks[ITEMS];
  Load(room.load).Load(in, keys, COUNT - 11, -1.5);
  for (int i = 0; i < ITEMS; i++) origins[i] = threadIdx.x * ITEMS + i;
  Sort(room.sort).SortDescending(keys, origins);
  Heads(room.heads).FlagHeads(ranks, keys, [](double a, double b) { return a != b; });
  Scan(room.scan).InclusiveSum(ranks, ranks);
  Merge(room.merge[threadIdx.x / 8]).Sort(origins, [](short a, short b) { return a < b; });
  for (int i = 0; i < ITEMS; i++) out[origins[i]] = ranks[i];
}

int main() {
  Buffer<double> in(COUNT, [](size_t) { return int(next_random() % 40) * 0.25 - 5; });
  Buffer<short> ranks(COUNT);
  collect<<<1, THREADS>>>(in, ranks);
  ranks.show("ranks");

  Buffer<unsigned char> symbols(9001, [](size_t i) { return i / 50 % 3 + (next_random() % 20 == 0); }), unique(9001), room(1 << 20);
  Buffer<int> lengths(9001), runs(1), offsets(8, [](size_t i) { return i * i * 15; }), peaks(7);
  size_t bytes = room.bytes();
  cub::DeviceRunLengthEncode::Encode(room.data, bytes, symbols.data, unique.data, lengths.data, runs.data, 9001);
  cub::DeviceSegmentedReduce::Max(room.data, bytes, lengths.data, peaks.data, 7, offsets.data, offsets.data + 1);
  printf("%d runs\n", runs.read()[0]);
  lengths.show("lengths"), peaks.show("peaks");
}
