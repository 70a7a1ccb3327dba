#include "check.h"

__global__ void guarded(float *p, int n) {
  __shared__ float s[128];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) s[threadIdx.x] = p[i];
  if (i < n) p[i] = s[127 - threadIdx.x];  //~ warning missing-barrier
}
__global__ void transpose(float *p, int w, int h) {
  __shared__ float s[16][17];
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x >= w || y >= h) return;
  s[threadIdx.y][threadIdx.x] = p[(size_t)y * w + x];
  p[(size_t)y * w + x] = s[threadIdx.x][threadIdx.y];  //~ warning missing-barrier
}
// `n` may well be at most a warp.
__global__ void one_warp(float *p, int n) {
  __shared__ float s[129];
  if (threadIdx.x < n) s[threadIdx.x] = p[threadIdx.x];
  __syncwarp();
  if (threadIdx.x + 1 < n) p[threadIdx.x] = s[threadIdx.x + 1];
}
__global__ void one_thread(float *p, int n) {
  __shared__ float s[128];
  if (n > 1) return;
  if (threadIdx.x < n) s[threadIdx.x] = p[threadIdx.x];
  if (threadIdx.x < n) p[threadIdx.x] = s[0];
}
__global__ void histogram(const unsigned char *in, unsigned *out, int n) {
  __shared__ unsigned bins[128], count, cleared[128], own[128][4];
  unsigned t = threadIdx.x;
  cleared[t] = 0;
  __syncthreads();
  bins[t] = 0;
  if (t == 0) count = 0;
  for (int j = 0; j < 4; ++j) own[t][j] = 0;
  for (int i = t; i < n; i += 128) atomicAdd(&bins[in[i] % 128], 1);  //~ warning missing-barrier
  atomicAdd(&count, 1);  //~ warning missing-barrier
  atomicAdd(&cleared[in[t] % 128], 1);
  atomicAdd(&own[t][in[t] % 4], 1);
  __syncthreads();
  out[t] = bins[t] + count + cleared[t] + own[t][0];
}
__global__ void histogram_for_each_warp(const unsigned char *in, unsigned *out) {
  __shared__ unsigned bins[128];
  unsigned t = threadIdx.x;
  bins[t] = 0;
  __syncwarp();
  atomicAdd(&bins[t / 32 * 32 + in[t] % 32], 1);
  __syncwarp();
  out[t] = bins[t];
}
void launch(float *p, unsigned char *in, unsigned *out, int n, int h) {
  guarded<<<(n + 127) / 128, 128>>>(p, n);
  transpose<<<dim3((n + 15) / 16, (h + 15) / 16), dim3(16, 16)>>>(p, n, h);
  one_warp<<<1, 128>>>(p, n);
  one_thread<<<1, 128>>>(p, n);
  histogram<<<1, 128>>>(in, out, n);
  histogram_for_each_warp<<<1, 128>>>(in, out);
  LAUNCHED();
}
