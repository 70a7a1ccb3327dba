// CUB's block-wide and warp-wide primitives, in each of their algorithms.
#include <cub/cub.cuh>

#include "sweep.h"

constexpr int THREADS = 96, ITEMS = 4, TILE = THREADS * ITEMS, TILES = 3;

// Loads a tile, has `Step` change it, and stores it.
template <class Step, cub::BlockLoadAlgorithm LOAD, cub::BlockStoreAlgorithm STORE, class T> __global__ void apply(T* data) {
  T items[ITEMS];
  cub::BlockLoad<T, THREADS, ITEMS, LOAD>().Load(data + blockIdx.x * TILE, items);
  Step::on(items);
  cub::BlockStore<T, THREADS, ITEMS, STORE>().Store(data + blockIdx.x * TILE, items);
}

template <class Step, class T> void hold(const char* what) {
  auto a = numbers<T>(TILES * TILE, 100);
  auto first = upload(a), second = first, third = first;
  apply<Step, cub::BLOCK_LOAD_VECTORIZE, cub::BLOCK_STORE_WARP_TRANSPOSE><<<TILES, THREADS>>>(raw(first));
  apply<Step, cub::BLOCK_LOAD_TRANSPOSE, cub::BLOCK_STORE_VECTORIZE><<<TILES, THREADS>>>(raw(second));
  apply<Step, cub::BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED, cub::BLOCK_STORE_TRANSPOSE><<<TILES, THREADS>>>(raw(third));
  for (int tile = 0; tile < TILES; tile++) Step::model(a.data() + tile * TILE);
  expect(what, same(first, a) && same(second, a) && same(third, a));
}

template <cub::BlockScanAlgorithm HOW> struct Scan {
  template <class T> static __device__ void on(T (&items)[ITEMS]) { cub::BlockScan<T, THREADS, HOW>().InclusiveSum(items, items); }
  template <class T> static void model(T* tile) { std::partial_sum(tile, tile + TILE, tile); }
};
template <cub::BlockReduceAlgorithm HOW> struct Reduce {
  template <class T> static __device__ void on(T (&items)[ITEMS]) {
    T sum = cub::BlockReduce<T, THREADS, HOW>().Sum(items);
    if (threadIdx.x == 0) items[0] = sum;
  }
  template <class T> static void model(T* tile) { tile[0] = std::accumulate(tile, tile + TILE, T()); }
};
struct RadixSort {
  template <class T> static __device__ void on(T (&items)[ITEMS]) { cub::BlockRadixSort<T, THREADS, ITEMS>().Sort(items); }
  template <class T> static void model(T* tile) { std::sort(tile, tile + TILE); }
};
template <int LANES> struct WarpSort {
  template <class T> static __device__ void on(T (&items)[ITEMS]) {
    using Sort = cub::WarpMergeSort<T, ITEMS, LANES>;
    __shared__ typename Sort::TempStorage storage[THREADS / LANES];
    Sort(storage[threadIdx.x / LANES]).Sort(items, Descending());
  }
  template <class T> static void model(T* tile) {
    for (T* part = tile; part < tile + TILE; part += LANES * ITEMS) std::sort(part, part + LANES * ITEMS, Descending());
  }
};
template <int LANES> struct WarpScan {
  template <class T> static __device__ void on(T (&items)[ITEMS]) {
    using Scan = cub::WarpScan<T, LANES>;
    __shared__ typename Scan::TempStorage storage[THREADS / LANES];
    Scan(storage[threadIdx.x / LANES]).InclusiveScan(items[0], items[0], Larger());
  }
  template <class T> static void model(T* tile) {
    for (int thread = 0; thread < THREADS; thread++)
      if (thread % LANES) tile[thread * ITEMS] = std::max(tile[thread * ITEMS], tile[(thread - 1) * ITEMS]);
  }
};

template <class T> void all() {
  current_type = typeid(T).name();
  current_size = TILE;
#define HOLD(...) hold<__VA_ARGS__, T>(#__VA_ARGS__)
  HOLD(Scan<cub::BLOCK_SCAN_RAKING>); HOLD(Scan<cub::BLOCK_SCAN_RAKING_MEMOIZE>); HOLD(Scan<cub::BLOCK_SCAN_WARP_SCANS>);
  HOLD(Reduce<cub::BLOCK_REDUCE_RAKING>); HOLD(Reduce<cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>);
  HOLD(Reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>);
  HOLD(RadixSort); HOLD(WarpSort<32>); HOLD(WarpSort<8>); HOLD(WarpScan<32>); HOLD(WarpScan<4>);
}

int main() {
  all<short>(); all<unsigned>(); all<double>();
  return verdict();
}
