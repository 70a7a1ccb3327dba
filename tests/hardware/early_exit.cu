// Whether a block that exits with a bulk store still under way can have the next block overwrite its source.
// Build it with -arch=sm_90; early_exit.txt is its output on an H200.
#include "../programs/hopper.h"
#include "../programs/kit.h"

constexpr int WORDS = 50 << 10, BLOCKS = 2048;

__global__ void store(unsigned *out, bool waits) {
  extern __shared__ uint4 tile[];
  for (int i = WORDS / 4 - 1 - threadIdx.x; i >= 0; i -= blockDim.x) tile[i] = {blockIdx.x, blockIdx.x, blockIdx.x, blockIdx.x};
  fence_proxy();
  __syncthreads();
  if (threadIdx.x != 0) return;
  store_bytes(out + size_t(blockIdx.x) * WORDS, tile, 4 * WORDS);
  commit_stores();
  if (waits) wait_for_reads();
}

int main() {
  cudaFuncSetAttribute(store, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * WORDS);
  for (bool waits : {true, false}) {
    const Buffer<unsigned> out(size_t(BLOCKS) * WORDS);
    store<<<BLOCKS, 1024, 4 * WORDS>>>(out, waits);
    size_t wrong = 0, index = 0;
    for (unsigned word : out.read()) wrong += word != index++ / WORDS;
    printf("%s: %zu of %zu words are wrong, %s\n", waits ? "with a wait" : "with none", wrong, index, cudaGetErrorName(cudaGetLastError()));
  }
}
