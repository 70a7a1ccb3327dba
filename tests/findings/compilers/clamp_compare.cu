// with: nvcc@12.6
// verdict: ptxas
// right with: nvcc@12.4
// Counts the indices that reach the last bin. Ten indices, last bin 50: none does.
#include <cstdio>

__global__ void count_last(int last, int *count) {
  int bin = max(min((int)threadIdx.x, last), 0);
  atomicAdd(count, bin == last); //~ wrong-code
}

int main() {
  int *count, result = -1;
  cudaMalloc(&count, sizeof result);
  cudaMemset(count, 0, sizeof result);
  count_last<<<1, 10>>>(50, count);
  cudaMemcpy(&result, count, sizeof result, cudaMemcpyDeviceToHost);
  printf("in last bin: %d\n", result);
}
