// note: contraction
#include <cstdio>

// Measures the turn between two edges in the plane.
__global__ void turn(const float4 *edges, float *area) {
  float4 e = edges[threadIdx.x];
  area[threadIdx.x] = e.x * e.w - e.y * e.z;
}

int main() {
  const float4 edges[] = {{1, 2, 3, 4}, {0.1f, 0.7f, 0.1f, 0.7f}, {1234.567f, 89.01f, 1234.567f, 89.01f}};
  float area[3] = {};
  float4 *d_in;
  float *d_out;
  cudaMalloc(&d_in, sizeof edges);
  cudaMalloc(&d_out, sizeof area);
  cudaMemcpy(d_in, edges, sizeof edges, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof area);
  turn<<<1, 3>>>(d_in, d_out);
  cudaMemcpy(area, d_out, sizeof area, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 3; i++) printf("%g\n", area[i]);
  return 0;
}
