// Reverses 128 numbers through shared memory. A barrier is missing.
#include <cstdio>

__global__ void reverse(int *data) {
  __shared__ int tile[128];
  int t = threadIdx.x;
  tile[t] = data[t];
  data[t] = tile[127 - t];
}

int main() {
  int *data;
  cudaMallocManaged(&data, 128 * sizeof(int));
  for (int i = 0; i < 128; i++) data[i] = i;
  reverse<<<1, 128>>>(data);
  cudaDeviceSynchronize();
  printf("first: %d, last: %d\n", data[0], data[127]);
  cudaFree(data);
}
