// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// A producer and two consumers, as CUTLASS has them: one group of products stays in flight, one thread of each
// warpgroup releases a stage, and the blocks' sums meet in a bulk reduction whose order is free.
#include "../../programs/hopper.h"
#include "../common.h"

constexpr int STAGES = 3, STEPS = 7, STAGE_WORDS = 2 * 512 + 64;

__global__ void __launch_bounds__(384, 1) pipeline(const unsigned *in, float *out) {
  __shared__ alignas(128) unsigned stages[STAGES][STAGE_WORDS];
  __shared__ alignas(16) float sums[2][512];
  __shared__ Barrier full[STAGES], empty[STAGES];
  const int group = threadIdx.x / 128, t = threadIdx.x % 128;
  if (threadIdx.x < STAGES) full[t].init(1), empty[t].init(2);
  __syncthreads();
  if (group == 2) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    for (int step = 0; step < STEPS && t == 0; step++) {
      const int stage = step % STAGES;
      empty[stage].wait(step / STAGES % 2 ^ 1);
      full[stage].expect(sizeof stages[0]);
      load_bytes(stages[stage], in + (step + blockIdx.x) * 64, sizeof stages[0], full[stage]);
    }
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  float d[4] = {};
#pragma unroll 1
  for (int step = 0; step < STEPS; step++) {
    const int stage = step % STAGES;
    full[stage].wait(step / STAGES % 2);
    pin(d), begin_products();
    multiply(d, descriptor(stages[stage] + 512 * group, 128, 256, 0), descriptor(stages[stage] + 1024, 128, 256, 0));
    commit_products(), wait_for_products<1>();
    if (step > 0 && t == 33) empty[(step - 1) % STAGES].arrive();
  }
  wait_for_products(), pin(d);
  for (int i = 0; i < 4; i++) sums[group][4 * t + i] = d[i];
  asm volatile("bar.sync %0, 128;" ::"r"(1 + group) : "memory");
  if (t != 0) return;
  fence_proxy();
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 2048;"
               ::"l"(out), "r"(shared_address(sums[group])) : "memory");
  commit_stores(), wait_for_reads();
}

int main() {
  pipeline<<<6, 384>>>(counting<unsigned>(2048, 0x2c003400), zeros<float>(512));
  cudaDeviceSynchronize();
}
