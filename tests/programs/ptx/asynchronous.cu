// mbarriers, asynchronous copies and 128-bit atomics, in forms that the C++ libraries do not use.
#include <cstdio>
typedef unsigned long long u64;
#define PTX(text, ...) asm volatile(text : __VA_ARGS__ : "memory")

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ unsigned is_over(unsigned barrier, unsigned parity) {
  unsigned over;
  PTX("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }",
      "=r"(over) : "r"(barrier), "r"(parity));
  return over;
}

// Gives up rather than hang.
__device__ unsigned await(unsigned barrier, unsigned parity) {
  for (int tries = 0; tries < 1000000; tries++)
    if (is_over(barrier, parity)) return 1;
  return 0;
}

__global__ void phases(unsigned* out) {
  __shared__ u64 word;
  unsigned barrier = shared(&word);
  u64 state;
  PTX("mbarrier.init.b64 [%0], 5;", : "l"(&word));
  *out++ = is_over(barrier, 0), *out++ = is_over(barrier, 1);
  PTX("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 2;", "=l"(state) : "r"(barrier));
  PTX("mbarrier.pending_count.b64 %0, %1;", "=r"(*out++) : "l"(state));
  PTX("mbarrier.arrive_drop.shared.b64 _, [%0], 2;", : "r"(barrier));
  PTX("mbarrier.arrive.expect_tx.shared.b64 %0, [%1], 24;", "=l"(state) : "r"(barrier));
  *out++ = is_over(barrier, 0);
  PTX("mbarrier.complete_tx.relaxed.cta.shared.b64 [%0], 24;", : "r"(barrier));
  *out++ = await(barrier, 0);
  PTX("{ .reg .pred p; mbarrier.try_wait.shared.b64 p, [%1], %2, 1000; selp.u32 %0, 1, 0, p; }",
      "=r"(*out++) : "r"(barrier), "l"(state));
  PTX("mbarrier.expect_tx.relaxed.cta.shared.b64 [%0], 8;", : "r"(barrier));
  PTX("mbarrier.arrive.shared.b64 _, [%0], 3;", : "r"(barrier));
  *out++ = is_over(barrier, 1);
  PTX("mbarrier.complete_tx.relaxed.cta.shared.b64 [%0], 8;", : "r"(barrier));
  *out++ = await(barrier, 1);
  PTX("mbarrier.inval.shared.b64 [%0];", : "r"(barrier));
}

__device__ __align__(16) const char letters[] = "abcdefghijklmnop";

__global__ void copies(unsigned* out) {
  __shared__ uint4 cells[2][17];
  __shared__ u64 word;
  unsigned t = threadIdx.x, barrier = shared(&word);
  size_t source = __cvta_generic_to_global(letters);
  if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 17;", : "r"(barrier));
  cells[0][t] = cells[1][t] = {1, 1, 1, 1};
  __syncthreads();
  PTX("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;", : "r"(shared(&cells[0][t])), "l"(source), "r"(t));
  PTX("{ .reg .pred p; .reg .b64 policy; setp.gt.u32 p, %2, 8; createpolicy.fractional.L2::evict_last.b64 policy, 0.5;"
      "cp.async.ca.shared.global.L2::cache_hint [%0+8], [%1+8], 8, p, policy; }",
      : "r"(shared(&cells[1][t])), "l"(source), "r"(t));
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", : "r"(barrier));
  if (!await(barrier, 0)) return;
  uint4 a = cells[0][16 - t], b = cells[1][16 - t];
  out[t] = a.x + 3 * a.y + 5 * a.z + 7 * a.w + (b.y ^ b.z);
}

__global__ void __cluster_dims__(2) across(unsigned* out) {
  __shared__ __align__(16) unsigned cells[8];
  __shared__ u64 word;
  unsigned barrier = shared(&word), rank = __clusterRelativeBlockRank();
  cells[4] = 1000;
  PTX("mbarrier.init.shared.b64 [%0], 2; fence.mbarrier_init.release.cluster;", : "r"(barrier));
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 20; barrier.cluster.arrive; barrier.cluster.wait;", : "r"(barrier));
  PTX("{ .reg .b32 data, done; mapa.shared::cluster.u32 data, %0, %2; mapa.shared::cluster.u32 done, %1, %2;"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [data], {%2, 7, 8, 9}, [done];"
      "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [data+16], %2, [done];"
      "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [done]; }",
      : "r"(shared(cells)), "r"(barrier), "r"(rank ^ 1));
  if (await(barrier, 0))
    for (int i = 0; i < 5; i++) out[5 * rank + i] = cells[i];
  PTX("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;", :);
}

__global__ void quads(unsigned* out) {
  PTX("{ .reg .b128 zero, first, second, old; mov.b128 zero, {%1, %1}; mov.b128 first, {%2, %1}; mov.b128 second, {%1, %2};"
      "atom.global.cas.b128 old, [%0], zero, first; atom.cas.b128 old, [%0], zero, second; st.b128 [%0+16], old;"
      "atom.acq_rel.gpu.exch.b128 old, [%0+32], second; ld.relaxed.sys.b128 old, [%0+32]; st.global.b128 [%0+48], old; }",
      : "l"(out), "l"(0ull), "l"(0x500000006ull));
}

void show(const char* name, void (*kernel)(unsigned*), int blocks, int threads, int count) {
  unsigned* out;
  cudaMallocManaged(&out, count * sizeof *out);
  cudaMemset(out, 0, count * sizeof *out);
  kernel<<<blocks, threads>>>(out);
  printf("%s: %s", name, cudaGetErrorName(cudaDeviceSynchronize()));
  for (int i = 0; i < count; i++) printf(" %x", out[i]);
  printf("\n");
}

int main() {
  show("phases", phases, 1, 1, 8);
  show("copies", copies, 1, 17, 17);
  show("across", across, 2, 1, 10);
  show("quads", quads, 1, 1, 16);
}
