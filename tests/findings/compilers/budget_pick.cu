// verdict: ptxas
#include <climits>
#include <cstdio>

// Chooses the full or the reduced price according to the remaining budget.
__device__ int choose(int full, int reduced, int budget) {
  int r;
  asm("slct.s32.s32 %0, %1, %2, %3;" : "=r"(r) : "r"(full), "r"(reduced), "r"(budget));
  return r;
}

__global__ void quote(const int2 *price, int *out) {
  const int unlimited = INT_MAX;
  out[threadIdx.x] = choose(price[threadIdx.x].x, price[threadIdx.x].y, unlimited);
}

int main() {
  const int2 price[] = {{100, 80}, {250, 199}};
  int out[2] = {};
  int2 *d_in;
  int *d_out;
  cudaMalloc(&d_in, sizeof price);
  cudaMalloc(&d_out, sizeof out);
  cudaMemcpy(d_in, price, sizeof price, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof out);
  quote<<<1, 2>>>(d_in, d_out);
  cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 2; i++) printf("%d\n", out[i]);
  return 0;
}
