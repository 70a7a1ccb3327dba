// with: clang@20
// flags: -O2
// verdict: front-end
#include <alloca.h>
#include <cstdio>

// Takes the middle value of each growing prefix of a list.
__device__ __forceinline__ int middle(const int *v, int n) {
  int *sorted = (int *)alloca(n * sizeof(int));
  for (int i = 0; i < n; i++) {
    int j = i;
    for (; j > 0 && sorted[j - 1] > v[i]; j--) sorted[j] = sorted[j - 1];
    sorted[j] = v[i];
  }
  return sorted[n / 2];
}

__global__ void running_median(const int *v, int *out, int n) {
  for (int i = 0; i < n; i++) out[i] = middle(v, i + 1);
}

int main() {
  const int v[] = {9, 2, 7, 4, 5};
  int out[5] = {};
  int *d_in;
  int *d_out;
  cudaMalloc(&d_in, sizeof v);
  cudaMalloc(&d_out, sizeof out);
  cudaMemcpy(d_in, v, sizeof v, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof out);
  running_median<<<1, 1>>>(d_in, d_out, 5);
  cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 5; i++) printf("%d\n", out[i]);
  return 0;
}
