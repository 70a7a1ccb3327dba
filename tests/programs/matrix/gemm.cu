// A tensor-core product as libraries write it: cp.async into swizzled tiles, ldmatrix, mma, stmatrix.
#include <cuda_fp16.h>

#include "../kit.h"

constexpr int M = 64, N = 16, K = 128, STEP = 32, CHUNKS = STEP / 8;

__device__ unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }
__device__ int swizzled(int row, int chunk) { return row * CHUNKS + (chunk ^ row % CHUNKS); }

// `b` is stored by rows, so its tiles are loaded transposed.
__global__ void gemm(const half *a, const half *b, uint4 *d) {
  __shared__ uint4 left[M * CHUNKS], right[STEP * N / 8], result[M * N / 8];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float sums[2][4] = {};
  for (int k = 0; k < K; k += STEP) {
    for (int i = threadIdx.x; i < M * CHUNKS; i += blockDim.x)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(left + swizzled(i / CHUNKS, i % CHUNKS))),
                   "l"(a + i / CHUNKS * K + k + i % CHUNKS * 8));
    if (threadIdx.x < STEP * N / 8) right[threadIdx.x] = ((const uint4 *)(b + k * N))[threadIdx.x];
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    for (int part = 0; part < 2; part++) {
      unsigned x[4], y[2];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                   : "r"(shared_address(left + swizzled(warp * 16 + lane % 16, part * 2 + lane / 16))));
      for (int tile = 0; tile < 2; tile++) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%0,%1}, [%2];" : "=r"(y[0]), "=r"(y[1])
                     : "l"(right + (part * 16 + lane % 16) * 2 + tile));
        float *s = sums[tile];
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
                     : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]) : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
      }
    }
    __syncthreads();
  }
  for (int tile = 0; tile < 2; tile++) {
    const half2 upper = __floats2half2_rn(sums[tile][0], sums[tile][1]), lower = __floats2half2_rn(sums[tile][2], sums[tile][3]);
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1,%2};" ::"r"(shared_address(result + (warp * 16 + lane % 16) * 2 + tile)),
                 "r"((const unsigned &)upper), "r"((const unsigned &)lower) : "memory");
  }
  __syncthreads();
  d[blockIdx.x * blockDim.x + threadIdx.x] = result[threadIdx.x];
}

int main() {
  Buffer<half> a(M * K, between(-2, 2)), b(K * N, between(-2, 2));
  Buffer<uint4> d(M * N / 8);
  gemm<<<1, 128>>>(a, b, d);
  d.show("product");
}
