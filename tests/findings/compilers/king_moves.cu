// verdict: ptxas
#include <cstdio>

// Counts the moves a chess king needs to reach the origin.
__global__ void moves(const int2 *square, int *out) {
  int x = square[threadIdx.x].x, y = square[threadIdx.x].y;
  out[threadIdx.x] = max(max(x, -x), max(y, -y));
}

int main() {
  const int2 square[] = {{3, 1}, {-9, 2}, {4, -11}, {-5, -6}};
  int out[4] = {};
  int2 *d_in;
  int *d_out;
  cudaMalloc(&d_in, sizeof square);
  cudaMalloc(&d_out, sizeof out);
  cudaMemcpy(d_in, square, sizeof square, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof out);
  moves<<<1, 4>>>(d_in, d_out);
  cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 4; i++) printf("%d\n", out[i]);
  return 0;
}
