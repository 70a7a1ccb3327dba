// Kernels of everyday kinds, each of which the prover proves.

__global__ void scale(const float *x, float *y, float a, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = a * expf(x[i]) + y[i];
}

__global__ void transpose(const int *in, int *out, int width) {
  __shared__ int tile[16][17];
  int x = blockIdx.x * 16, y = blockIdx.y * 16;
  tile[threadIdx.y][threadIdx.x] = in[(y + threadIdx.y) * width + x + threadIdx.x];
  __syncthreads();
  out[(x + threadIdx.y) * width + y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void checksum(const char *const *texts, unsigned *out) {
  unsigned hash = 2166136261u;
  for (const char *at = texts[threadIdx.x]; *at; at++) hash = (hash ^ *at) * 16777619u;
  out[threadIdx.x] = hash;
}

__global__ void normalize(float2 *v) {
  float2 p = v[threadIdx.x];
  float length = sqrtf(p.x * p.x + p.y * p.y);
  v[threadIdx.x] = make_float2(p.x / length, p.y / length);
}

__global__ void histogram(const unsigned *values, unsigned bins, unsigned *counts, unsigned *largest) {
  unsigned value = values[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&counts[value % bins], 1);
  atomicMax(largest, value);
}

__global__ void warp_sum(const int *in, int *out) {
  int sum = in[threadIdx.x];
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) out[threadIdx.x / 32] = sum;
}

__global__ void search(const unsigned long long *sorted, unsigned n, unsigned long long *keys) {
  unsigned long long key = keys[threadIdx.x];
  unsigned low = 0, high = n;
  while (low != high) {
    unsigned middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  keys[threadIdx.x] = low;
}

__global__ void locked(int *lock, volatile int *total) {
  if (threadIdx.x != 0) return;
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *total = *total + blockIdx.x;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void untouched(int *out) { out[threadIdx.x] = threadIdx.x / 10; }
