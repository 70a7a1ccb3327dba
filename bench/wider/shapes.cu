// A stencil over a cube, in blocks of the shape that the three arguments give.
#include "race.h"

constexpr int N = 200;

__host__ __device__ inline float blend(const float *at) {
  return fmaf(0.125f, (at[-1] + at[1]) + (at[-N] + at[N]) + (at[-N * N] + at[N * N]), at[0]);
}

__global__ void smooth(const float *in, float *out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z, i = (z * N + y) * N + x;
  if (x < N && y < N && z < N) out[i] = blend(in + N * N + i);
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  dim3 block(atoi(argv[1]), atoi(argv[2]), atoi(argv[3]));
  dim3 grid((N - 1) / block.x + 1, (N - 1) / block.y + 1, (N - 1) / block.z + 1);
  // A layer of margin on either side.
  std::vector<float> rough((N + 2) * N * N), smoothed(N * N * N);
  for (size_t i = 0; i < rough.size(); i++) rough[i] = unit(i);
  float *in = upload(rough), *out = upload(smoothed);
  auto host = [&] {
    for (int i = 0; i < N * N * N; i++) smoothed[i] = blend(&rough[N * N + i]);
  };
  return race(out, [&] { smooth<<<grid, block>>>(in, out); }, smoothed, host);
}
