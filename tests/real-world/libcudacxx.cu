// The synchronisation primitives of libcu++, each used as its documentation says. All of it is free of races.
#include <cooperative_groups.h>

#include <cstdio>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/latch>
#include <cuda/pipeline>
#include <cuda/semaphore>
#include <cuda/std/array>
#include <cuda/std/complex>
#include <cuda/std/optional>
#include <cuda/std/tuple>
#include <new>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
constexpr int THREADS = 64, BLOCKS = 4, ALL = THREADS * BLOCKS;
constexpr auto BLOCK = cuda::thread_scope_block, DEVICE = cuda::thread_scope_device;

__global__ void hand_on(int *values, int *ready) {
  cuda::atomic_ref<int, DEVICE> turn(*ready);
  if (threadIdx.x) return;
  for (int seen; (seen = turn.load(cuda::memory_order_acquire)) != blockIdx.x;) turn.wait(seen);
  values[0] += blockIdx.x + 1;
  turn.store(blockIdx.x + 1, cuda::memory_order_release);
  turn.notify_all();
}

__global__ void last_block_sums(int *values, int *arrived) {
  if (threadIdx.x) return;
  values[1 + blockIdx.x] = blockIdx.x + 1;
  if (cuda::atomic_ref<int, DEVICE>(*arrived).fetch_add(1, cuda::memory_order_acq_rel) + 1 < gridDim.x) return;
  for (int i = 0; i < gridDim.x; i++) values[0] += values[1 + i];
}

__global__ void narrow_and_wide_atomics(int *values, int *scratch) {
  cuda::atomic_ref<short, DEVICE>(*(short *)scratch).fetch_add(1, cuda::memory_order_relaxed);
  cuda::atomic_ref<long long, DEVICE>(*(long long *)(scratch + 2)).fetch_max(threadIdx.x, cuda::memory_order_relaxed);
  cuda::atomic_ref<float, DEVICE>(*(float *)(scratch + 4)).fetch_add(1, cuda::memory_order_relaxed);
  cuda::atomic_ref<int, DEVICE> count(values[0]);
  for (int seen = count.load(); !count.compare_exchange_weak(seen, seen + 1);) {}
}

__global__ void rotate_by_barrier(int *values, int *) {
  __shared__ cuda::barrier<BLOCK> barrier;
  __shared__ int ring[THREADS];
  if (threadIdx.x == 0) init(&barrier, THREADS);
  __syncthreads();
  int value = threadIdx.x;
  for (int turn = 0; turn < 5; turn++) {
    ring[threadIdx.x] = value;
    auto token = barrier.arrive();
    barrier.wait(cuda::std::move(token));
    value = ring[(threadIdx.x + 1) % THREADS];
    barrier.arrive_and_wait();
  }
  if (blockIdx.x + threadIdx.x == 0) values[0] = value;
}

__global__ void count_down(int *values, int *) {
  __shared__ alignas(8) char room[sizeof(cuda::latch<BLOCK>)];
  __shared__ int parts[THREADS];
  auto *latch = (cuda::latch<BLOCK> *)room;
  if (threadIdx.x == 0) new (room) cuda::latch<BLOCK>(THREADS);
  __syncthreads();
  parts[threadIdx.x] = 2;
  latch->count_down();
  if (blockIdx.x + threadIdx.x) return;
  latch->wait();
  for (int part : parts) values[0] += part;
}

__device__ cuda::binary_semaphore<DEVICE> guard(1);

__global__ void take_turns(int *values, int *) {
  if (threadIdx.x % 16) return;
  guard.acquire();
  values[0]++;
  guard.release();
}

__global__ void stream_through_pipeline(int *values, int *input) {
  __shared__ cuda::pipeline_shared_state<BLOCK, 2> state;
  __shared__ int stages[2][THREADS];
  auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int fetched = 0, used = 0; used < BLOCKS; used++) {
    for (; fetched < BLOCKS && fetched < used + 2; fetched++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, stages[fetched % 2], input + fetched * THREADS, cuda::aligned_size_t<4>(sizeof stages[0]), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += stages[used % 2][THREADS - 1 - threadIdx.x] + 1;
    pipeline.consumer_release();
  }
  atomicAdd(values, sum);
}

__global__ void vocabulary_types(int *values, int *) {
  cuda::std::optional<cuda::std::tuple<char, double>> maybe;
  if (threadIdx.x % 2) maybe.emplace(1, 2.0);
  const auto copy = maybe;
  const cuda::std::array<cuda::std::complex<float>, 2> pair{{{0, 1}, {0, -1}}};
  atomicAdd(values, copy ? cuda::std::get<0>(*copy) : int((pair[0] * pair[1]).real()));
}

int main() {
  const struct { void (*kernel)(int *, int *); int wanted; } cases[] = {
      {hand_on, 10}, {last_block_sums, 10}, {narrow_and_wide_atomics, ALL}, {rotate_by_barrier, 5},
      {count_down, 2 * THREADS}, {take_turns, ALL / 16}, {stream_through_pipeline, BLOCKS * ALL}, {vocabulary_types, ALL}};
  int *memory, failures = 0;
  cudaMalloc(&memory, 2 * ALL * sizeof(int));
  for (const auto &one : cases) {
    int got = -1;
    cudaMemset(memory, 0, 2 * ALL * sizeof(int));
    one.kernel<<<BLOCKS, THREADS>>>(memory, memory + ALL);
    cudaMemcpy(&got, memory, sizeof got, cudaMemcpyDeviceToHost);
    if (got != one.wanted) printf("FAILED case %d: %d for %d\n", int(&one - cases), got, one.wanted), failures++;
  }
  cudaFree(memory);
  return failures;
}
