#include "check.h"

#define WRAP(i, n) ((i) % (n))
#define GLOBAL_ID (blockIdx.x * blockDim.x + threadIdx.x)
struct Tiling { int rows, columns; };

template <int Tile> __device__ int slot(int i) { return i / (Tile / 64); }  //~ error division-by-zero
template <int Tile> __device__ int guarded(int i) { return Tile ? i / Tile : 0; }
__host__ __device__ int share(int total, int parts) { return total / parts; }  //~ error division-by-zero

__global__ void divide(int *out, int zero, int n, Tiling tiling) {
  int t = threadIdx.x, count = 0;
  out[t] = slot<32>(t) + slot<128>(t) + guarded<0>(t);
  out[t] = WRAP(t, zero);  //~ error division-by-zero
  out[t] = 64 / t;  //~ error division-by-zero
  out[t] /= tiling.columns;  //~ error division-by-zero
  if (t > 0) out[t] = 64 / t;
  if (zero != 0 && t / zero) out[t] = 0;
  for (int i = 0; i < 8; ++i) if (i == 5) count = n;
  out[t] = n / count + int(1.0f / zero);
  for (int i = 0; i < n; ++i) out[t] += n % i;  //~ error division-by-zero
  if (n == 0) out[t] = t / n;  //~ error division-by-zero
}

__device__ size_t wide_id() { return blockIdx.x * blockDim.x + threadIdx.x; }  //~ warning index-overflow
template <class Index> __global__ void fill(char *out, Index n) {
  Index i = GLOBAL_ID;  //~ error index-overflow
  if (i < n) out[i] = 0;
}
__global__ void image(char *out, int width, int height) {
  int row = blockIdx.x, column = blockIdx.y * blockDim.y + threadIdx.y;
  size_t at = row * width + column;  //~ warning index-overflow
  size_t cast_late = size_t(row * width);  //~ warning index-overflow
  size_t right = size_t(row) * width + column, small = blockIdx.y * blockDim.y;
  out[at + cast_late + right + small + wide_id()] = out[row * width + column];
}
__global__ void dot(const int *in, long long *out) { out[blockIdx.x] = in[blockIdx.x] * in[0]; }
__global__ void tiles(char *out, size_t stride) {
  size_t first = blockIdx.x * 64;  //~ error index-overflow
  size_t row = blockIdx.x * 64 * stride, blocks = gridDim.x * gridDim.y;
  out[first + row + blocks] = 0;
}
__global__ void few_tiles(char *out, int rows) { size_t first = blockIdx.x * 64; out[first] = rows; }
__global__ void stride(char *out, size_t n) { for (size_t i = GLOBAL_ID; i < n; i += gridDim.x * blockDim.x) out[i] = 0; }
__global__ void cover(char *out, size_t n) {
  size_t i = GLOBAL_ID;  //~ error index-overflow
  for (; i < n; i += gridDim.x * blockDim.x) out[i] = 0;  //~ error index-overflow
}
__global__ void modest(char *out) { size_t i = GLOBAL_ID; out[i] = 0; }

template <int Threads> __global__ void __launch_bounds__(Threads * 2) bounded() {}
__global__ void nothing() {}
static dim3 square(unsigned side) { return dim3(side, side); }
template <int Threads> void start() { nothing<<<1, Threads>>>(); }  //~ error launch-limits
const dim3 kTall(1, 70000);

__global__ void sum(float *out) { extern __shared__ float part[]; part[threadIdx.x] = out[0]; }
__global__ void bounded_fill(float *out, int n) { int i = GLOBAL_ID; if (i < n) out[i] = 0; }
__global__ void open_fill(float *out) { out[GLOBAL_ID] = 0; }

struct Shape { __device__ virtual int area() const { return 0; } };
struct Owner { float *data; ~Owner() { (void)cudaFree(data); } };
__global__ void measure(Shape shape) {}  //~ warning kernel-argument-type
__global__ void borrow(Owner owner) {}  //~ warning kernel-argument-type
__global__ void refer(const Tiling &tiling) {}  //~ warning kernel-argument-type

void in_stream(cudaStream_t stream) {
  nothing<<<1, 1>>>();  //~ warning default-stream
  nothing<<<1, 1, 0, stream>>>();
  LAUNCHED();
}

void launch(int *numbers, char *bytes, int n, size_t many) {
  Tiling tiling{4, 0};
  divide<<<1, 64>>>(numbers, 0, n, tiling);
  refer<<<1, 1>>>(tiling);
  printf("%d", share(n, 0));
  fill<<<n, 256>>>(bytes, many);
  fill<<<n, 256>>>(bytes, n);
  stride<<<n, 256>>>(bytes, many);
  cover<<<(many + 255) / 256, 256>>>(bytes, many);
  modest<<<4, 256>>>(bytes);
  const int side = 70000;
  size_t area = side * side;  //~ error index-overflow

  start<2048>();
  start<1024>();
  bounded<64><<<1, 256>>>();  //~ error launch-limits
  bounded<128><<<1, 256>>>();
  nothing<<<1, square(33)>>>();  //~ error launch-limits
  nothing<<<kTall, 1>>>();  //~ error launch-limits
  nothing<<<100 / 256, 256>>>();  //~ error launch-limits
  dim3 block;
  block.z = 128;
  nothing<<<1, block>>>();  //~ error launch-limits
  int threads = 4096;
  while (threads > 1024) threads /= 2;
  nothing<<<1, threads>>>();

  float *reals = on_device<float>(1000);
  sum<<<1, 64>>>(reals);  //~ warning dynamic-shared-size
  sum<<<1, 64, 64>>>(reals);  //~ warning dynamic-shared-size
  sum<<<1, 64, 64 << 10>>>(reals);  //~ warning dynamic-shared-size
  sum<<<1, 64, 64 * sizeof(float)>>>(reals);
  bounded_fill<<<1000 / 256, 256>>>(reals, 1000);  //~ warning truncated-grid
  bounded_fill<<<(n + 255) / 256, 256>>>(reals, n);
  open_fill<<<4, 256>>>(reals);  //~ warning truncated-grid
  LAUNCHED();
}
