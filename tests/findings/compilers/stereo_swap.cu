// verdict: front-end
#include <cstdio>

// Swaps the two 16-bit channels of each frame, then trades blocks with a neighbour.
union Block {
  ulonglong2 wide;
  uint4 frames;
};

__device__ unsigned flip(unsigned frame) { return __byte_perm(frame, 0, 0x1032); }

__global__ void swap_channels(const uint4 *in, uint4 *out) {
  __shared__ Block stage[2];
  stage[threadIdx.x].frames = in[threadIdx.x];
  uint4 &mine = stage[threadIdx.x].frames;
  mine.x = flip(mine.x);
  mine.y = flip(mine.y);
  mine.z = flip(mine.z);
  mine.w = flip(mine.w);
  __syncthreads();
  out[threadIdx.x] = stage[threadIdx.x ^ 1].frames;
}

int main() {
  const uint4 audio[] = {{0x00010002u, 0x00030004u, 0x00050006u, 0x00070008u},
                         {0x0009000au, 0x000b000cu, 0x000d000eu, 0x000f0010u}};
  uint4 res[2] = {};
  uint4 *d_in;
  uint4 *d_out;
  cudaMalloc(&d_in, sizeof audio);
  cudaMalloc(&d_out, sizeof res);
  cudaMemcpy(d_in, audio, sizeof audio, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof res);
  swap_channels<<<1, 2>>>(d_in, d_out);
  cudaMemcpy(res, d_out, sizeof res, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 2; i++) printf("%08x %08x %08x %08x\n", res[i].x, res[i].y, res[i].z, res[i].w);
  return 0;
}
