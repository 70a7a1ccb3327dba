// The same sums of halves with `mma`, whose factors stay in registers, or with `wgmma`, which reads them from shared
// memory each time. The argument says which.
#include "../../tests/programs/hopper.h"
#include "race.h"

constexpr int BLOCKS = 16, STEPS = 256, SUMS = 32;
constexpr unsigned ONES = 0x3c003c00;

__global__ void with_mma(float *out) {
  // ptxas would merge chains that start alike.
  float d[SUMS];
  for (int i = 0; i < SUMS; i++) d[i] = out[(blockIdx.x * SUMS + i) * 128 + threadIdx.x] * 0;
  for (int step = 0; step < STEPS; step++)
    for (int i = 0; i < SUMS; i += 4)
      asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
                   : "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]) : "r"(ONES));
  for (int i = 0; i < SUMS; i++) out[(blockIdx.x * SUMS + i) * 128 + threadIdx.x] = d[i];
}

#define EIGHT(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])

__global__ void with_wgmma(float *out) {
  __shared__ alignas(128) unsigned tile[512];
  for (int i = threadIdx.x; i < 512; i += 128) tile[i] = ONES;
  fence_proxy();
  __syncthreads();
  float d[SUMS] = {};
  begin_products();
  for (int step = 0; step < STEPS; step++)
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, "
                 "%15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %32, 1, 1, 1, 0, 0;"
                 : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24) : "l"(descriptor(tile, 128, 256, 0)) : "memory");
  commit_products(), wait_for_products();
  asm volatile("" : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)::"memory");
  for (int i = 0; i < SUMS; i++) out[(blockIdx.x * SUMS + i) * 128 + threadIdx.x] = d[i];
}

int main(int argc, char **argv) {
  std::vector<float> sums(BLOCKS * SUMS * 128);
  float *out = upload(sums);
  const auto kernel = argc > 1 && argv[1][0] == 'w' ? with_wgmma : with_mma;
  return race(out, [&] { kernel<<<BLOCKS, 128>>>(out); }, sums, [&] { sums.assign(sums.size(), 16 * STEPS); });
}
