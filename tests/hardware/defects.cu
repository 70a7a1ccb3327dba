// Common defects, each with a corrected twin, for comparing checkers. `defects NAME` runs one, `defects NAME fixed` its
// twin, and `defects` lists the names. defects.sh runs them all under a checker.
#include <cuda_pipeline.h>

#include <cstdio>
#include <cstring>

constexpr int N = 128;

int *zeros(int count = N) {
  int *data;
  cudaMalloc(&data, count * sizeof(int));
  cudaMemset(data, 0, count * sizeof(int));
  cudaDeviceSynchronize();
  return data;
}

__global__ void fill(int *out, int value) { out[threadIdx.x] = value; }
__global__ void increment(int *data) { data[threadIdx.x]++; }

void global_overrun(bool fixed) { fill<<<1, N>>>(zeros(fixed ? N : N - 1), 1); }

void use_after_free(bool fixed) {
  int *data = zeros();
  if (!fixed) cudaFree(data);
  fill<<<1, N>>>(data, 1);
}

void misaligned(bool fixed) { fill<<<1, 1>>>((int *)((char *)zeros() + (fixed ? 4 : 2)), 1); }

void block_too_large(bool fixed) { fill<<<1, fixed ? 1024 : 2048>>>(zeros(2048), 1); }

__global__ void stage(int *out) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = dynamic[threadIdx.x ^ 1];
}
void shared_overrun(bool fixed) { stage<<<1, N, fixed ? N * sizeof(int) : N>>>(zeros()); }

__global__ void two_tiles(int *out, int shift) {
  __shared__ int first[N], second[N], third[N];
  first[threadIdx.x] = second[threadIdx.x] = third[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = first[threadIdx.x ^ 1] + second[threadIdx.x + shift] + third[threadIdx.x ^ 2];
}
void shared_overrun_into_neighbour(bool fixed) { two_tiles<<<1, N>>>(zeros(), fixed ? 0 : 1); }

__global__ void digits(int *out, int value, int base) {
  int found[10], count = 0;
  for (; value; value /= base) found[count++] = value % base;
  *out = found[count / 2];
}
void local_overrun(bool fixed) { digits<<<1, 1>>>(zeros(), 1 << 20, fixed ? 10 : 2); }

void overlapping_copy(bool fixed) {
  int *data = zeros();
  cudaMemcpy(data + (fixed ? N / 2 : 1), data, N / 2 * sizeof(int), cudaMemcpyDeviceToDevice);
  increment<<<1, N>>>(data);
}

void uninitialized_global(bool fixed) {
  int *data;
  cudaMalloc(&data, N * sizeof(int));
  if (fixed) cudaMemset(data, 0, N * sizeof(int));
  increment<<<1, N>>>(data);
}

__global__ void fold(int *out, int filled) {
  __shared__ int tile[N];
  if (threadIdx.x < filled) tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] += tile[N - 1 - threadIdx.x];
}
void uninitialized_shared(bool fixed) { fold<<<1, N>>>(zeros(), fixed ? N : 100); }

__global__ void pick(int *out, int filled) {
  int own[16];
  for (int i = 0; i < filled; i++) own[i] = i * threadIdx.x;
  out[threadIdx.x] += own[threadIdx.x % 16];
}
void uninitialized_local(bool fixed) { pick<<<1, N>>>(zeros(), fixed ? 16 : 12); }

__global__ void reverse(int *out, bool fixed) {
  __shared__ int tile[N];
  tile[threadIdx.x] = threadIdx.x;
  if (fixed) __syncthreads();
  out[threadIdx.x] = tile[N - 1 - threadIdx.x];
}
void shared_race(bool fixed) { reverse<<<1, N>>>(zeros(), fixed); }

__global__ void swap_lanes(int *out, bool fixed) {
  __shared__ volatile int tile[32];
  tile[threadIdx.x] = threadIdx.x;
  if (fixed) __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x ^ 1];
}
void shared_race_in_warp(bool fixed) { swap_lanes<<<1, 32>>>(zeros(), fixed); }

__global__ void prefetch(int *out, const int *in, bool fixed) {
  __shared__ int tile[N];
  __pipeline_memcpy_async(tile + threadIdx.x, in + threadIdx.x, sizeof(int));
  __pipeline_commit();
  if (fixed) __pipeline_wait_prior(0);
  __syncthreads();
  out[threadIdx.x] = tile[N - 1 - threadIdx.x];
  __pipeline_wait_prior(0);
}
void async_copy_with_no_wait(bool fixed) { prefetch<<<1, N>>>(zeros(), zeros(), fixed); }

__global__ void total(int *sum, bool fixed) {
  if (fixed) atomicAdd(sum, threadIdx.x);
  else *sum += threadIdx.x;
}
void global_race(bool fixed) { total<<<4, N>>>(zeros(), fixed); }

void stream_race(bool fixed) {
  int *data = zeros();
  cudaStream_t first, second;
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  fill<<<1, N, 0, first>>>(data, 1);
  increment<<<1, N, 0, fixed ? first : second>>>(data);
}

void host_reads_too_early(bool fixed) {
  int *data;
  cudaMallocManaged(&data, N * sizeof(int));
  fill<<<1, N>>>(data, 1);
  if (fixed) cudaDeviceSynchronize();
  printf("%d\n", data[0]);
}

void pool_memory_freed_early(bool fixed) {
  int *data;
  cudaStream_t owner, user;
  cudaStreamCreate(&owner);
  cudaStreamCreate(&user);
  cudaMallocAsync(&data, N * sizeof(int), owner);
  cudaStreamSynchronize(owner);
  fill<<<1, N, 0, user>>>(data, 1);
  cudaFreeAsync(data, fixed ? user : owner);
}

// The threads that skip the barrier exit soon after, so a GPU does not hang.
__global__ void partial_barrier(int *out, int active) {
  if (threadIdx.x < active) {
    out[threadIdx.x] = 1;
    __syncthreads();
  }
  out[N + threadIdx.x] = 2;
}
void divergent_barrier(bool fixed) { partial_barrier<<<1, N>>>(zeros(2 * N), fixed ? N : 48); }

__global__ void vote(int *out, unsigned mask) {
  if (threadIdx.x <= 16) out[threadIdx.x] = __ballot_sync(mask, threadIdx.x & 1);
}
void lane_not_in_mask(bool fixed) { vote<<<1, 32>>>(zeros(), fixed ? 0x1ffff : 0xffff); }

__global__ void divide(int *out, int by) { out[threadIdx.x] = (int)threadIdx.x / by; }
void division_by_zero(bool fixed) { divide<<<1, N>>>(zeros(), fixed); }

__global__ void area(int *out, int side) { *out = side * side; }
void signed_overflow(bool fixed) { area<<<1, 1>>>(zeros(), fixed ? 5000 : 50000); }

// ptxas 12.6 to 13.3 miscompile the comparison. The twin has one that they get right.
template <bool fixed>
__global__ void count_last(int last, int *count) {
  int bin = fixed ? min((int)threadIdx.x, last) : max(min((int)threadIdx.x, last), 0);
  atomicAdd(count, bin == last);
}
void ptxas_bug(bool fixed) { (fixed ? count_last<true> : count_last<false>)<<<1, 10>>>(50, zeros()); }

#define DEFECT(name) {#name, name}
const struct {
  const char *name;
  void (*run)(bool fixed);
} DEFECTS[] = {
    DEFECT(global_overrun),       DEFECT(shared_overrun),          DEFECT(shared_overrun_into_neighbour),
    DEFECT(local_overrun),        DEFECT(use_after_free),          DEFECT(misaligned),
    DEFECT(block_too_large),      DEFECT(overlapping_copy),        DEFECT(uninitialized_global),
    DEFECT(uninitialized_shared), DEFECT(uninitialized_local),     DEFECT(shared_race),
    DEFECT(shared_race_in_warp),  DEFECT(async_copy_with_no_wait), DEFECT(global_race),
    DEFECT(stream_race),          DEFECT(host_reads_too_early),    DEFECT(pool_memory_freed_early),
    DEFECT(divergent_barrier),    DEFECT(lane_not_in_mask),        DEFECT(division_by_zero),
    DEFECT(signed_overflow),      DEFECT(ptxas_bug),
};

int main(int argc, char **argv) {
  for (auto &defect : DEFECTS) {
    if (argc == 1) puts(defect.name);
    else if (!strcmp(argv[1], defect.name)) defect.run(argc > 2);
  }
  if (argc > 1) cudaDeviceSynchronize();
}
