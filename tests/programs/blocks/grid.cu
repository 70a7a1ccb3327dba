// A cooperative launch whose blocks meet at grid barriers, with reductions over tiles.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "../kit.h"
namespace cg = cooperative_groups;

__global__ void relax(unsigned *a, unsigned *b, int rounds) {
  __shared__ alignas(16) unsigned staged[128];
  const auto grid = cg::this_grid();
  const auto block = cg::this_thread_block();
  const auto eight = cg::tiled_partition<8>(block);
  for (int round = 0; round < rounds; round++) {
    cg::memcpy_async(block, staged, a + (grid.block_rank() + round + 1) % grid.num_blocks() * 128, sizeof staged);
    cg::wait(block);
    const unsigned v = staged[127 - block.thread_rank()];
    b[grid.thread_rank()] = cg::exclusive_scan(eight, v) ^ cg::reduce(eight, v, cg::less<unsigned>()) * eight.match_any(v % 2);
    grid.sync();
    unsigned *old = a;
    a = b, b = old;
  }
}

int main() {
  Buffer<unsigned> a(6 * 128, any_word), b(6 * 128);
  int rounds = 5;
  void *arguments[] = {&a.data, &b.data, &rounds};
  cudaLaunchCooperativeKernel((void *)relax, dim3(3, 2), dim3(32, 2, 2), arguments);
  b.show("relaxed");
}
