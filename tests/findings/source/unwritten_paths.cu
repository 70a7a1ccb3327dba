// Unwritten values that come through the host's memory, tensor cores, textures and masks, or go back to the host.
#include <mma.h>
#include "../common.h"

using namespace nvcuda;

__global__ void never_written(int *counts) { atomicAdd(counts, 1); } //~ uninitialized-global
__global__ void bytes_for_elements(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x] + 1; } //~ uninitialized-global
__global__ void last_of_many(const int *in, int *out) { *out = *in + 2; } //~ uninitialized-global
__global__ void fill(int *out, int count) { if (threadIdx.x < count) out[threadIdx.x] = 1; }
__global__ void after_fill(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x] + 3; } //~ uninitialized-global

// Zero times a NaN is a NaN, so the missing rows count.
__global__ void short_tile(const half *zeros, float *out) {
  __shared__ __align__(32) half tile[256];
  for (int i = threadIdx.x; i < 11 * 16; i += 32) tile[i] = 1;
  __syncwarp();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  wmma::fill_fragment(c, 0);
  wmma::load_matrix_sync(a, zeros, 16);
  wmma::load_matrix_sync(b, tile, 16);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(out, c, 16, wmma::mem_row_major); //~ uninitialized-shared
}

__global__ void moved_tile(int *out) {
  __shared__ __align__(16) short tile[8][8];
  if (threadIdx.x < 7) for (int i = 0; i < 8; i++) tile[threadIdx.x][i] = i;
  __syncwarp();
  unsigned pair, row = __cvta_generic_to_shared(tile[threadIdx.x % 8]);
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(pair) : "r"(row) : "memory");
  out[threadIdx.x] = (pair & 0xffff) + 1;
  out[32 + threadIdx.x] = (pair >> 16) + 1; //~ uninitialized-shared
}

__global__ void sample(cudaTextureObject_t image, float *out) {
  out[0] = tex2D<float>(image, 1.5f, 1.5f);
  out[1] = tex2D<float>(image, 1.5f, 2.0f); //~ uninitialized-global
}

__global__ void mark_odd(unsigned *mask) { if (threadIdx.x % 2) atomicOr(mask, 1u << threadIdx.x); }
__global__ void count_marks(const unsigned *mask, int *out) { *out = __popc(*mask); } //~ uninitialized-global
__global__ void raise(int *flag) { atomicOr(flag, 1); } //~ uninitialized-global

void host_memory(int *out) {
  const int many = 200000;
  int *counts, *part, *large, *filled;
  cudaMallocManaged(&counts, sizeof(int));
  never_written<<<1, 32>>>(counts);
  cudaMallocHost(&part, 32 * sizeof(int));
  memset(part, 0, 32);
  bytes_for_elements<<<1, 32>>>(part, out);
  cudaMallocHost(&large, many * sizeof(int));
  for (int i = 0; i < many - 1; i++) large[i] = i;
  cudaMemcpy(out, large + many - 1, sizeof(int), cudaMemcpyHostToDevice);
  last_of_many<<<1, 1>>>(out, out + 1);
  cudaMallocManaged(&filled, 32 * sizeof(int));
  fill<<<1, 32>>>(filled, 16);
  cudaDeviceSynchronize();
  for (int i = 16; i < 24; i++) filled[i] = 0;
  after_fill<<<1, 32>>>(filled, out);
}

void texture() {
  cudaResourceDesc resource = {};
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaMallocArray(&resource.res.array.array, &format, 4, 4);
  float rows[2][4] = {};
  cudaMemcpy2DToArray(resource.res.array.array, 0, 0, rows, 16, 16, 2, cudaMemcpyHostToDevice);
  cudaTextureDesc sampling = {};
  sampling.filterMode = cudaFilterModeLinear;
  cudaTextureObject_t image;
  cudaCreateTextureObject(&image, &resource, &sampling, nullptr);
  sample<<<1, 1>>>(image, zeros<float>(2));
}

int main() {
  int *out = zeros<int>(64), *results = unwritten<int>(32), *flag = unwritten<int>(1), host[32];
  host_memory(zeros<int>(32));
  short_tile<<<1, 32>>>(zeros<half>(256), zeros<float>(256));
  moved_tile<<<1, 32>>>(out);
  texture();
  unsigned *mask = unwritten<unsigned>(1);
  mark_odd<<<1, 32>>>(mask);
  count_marks<<<1, 1>>>(mask, out);
  raise<<<1, 1>>>(flag);
  cudaMemcpy(host, flag, sizeof(int), cudaMemcpyDeviceToHost);
  fill<<<1, 32>>>(results, 31);
  cudaMemcpy(host, results, sizeof host, cudaMemcpyDeviceToHost); //~ uninitialized-global
  cudaMemcpy2DAsync(host, 24, results + 16, 32, 24, 2, cudaMemcpyDeviceToHost);
  cudaMemcpy2DAsync(host, 24, results + 18, 32, 24, 2, cudaMemcpyDeviceToHost); //~ uninitialized-global
  cudaDeviceSynchronize();
}
