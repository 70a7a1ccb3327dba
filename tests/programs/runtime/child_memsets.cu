// flags: -rdc=true
// A memset from device code writes zeros, whatever its value.
#include <cstdio>

__global__ void fill(unsigned* p, int value) {
  printf("%d ", cudaMemsetAsync(p, value, 8));
  printf("%d ", cudaMemsetAsync(p + 4, 0, 8));
  printf("%d ", cudaMemsetAsync(p + 8, 0x11, 3, cudaStreamFireAndForget));
  printf("%d ", cudaMemsetAsync(p + 12, 0x01020304, 8));
  printf("%d ", cudaMemset2DAsync(p + 16, 8, value, 4, 2));
  printf("%d ", cudaMemsetAsync(p + 20, -1, 8));
  printf("%d\n", cudaMemsetAsync(p + 64, value, 4096));
}

int main() {
  unsigned *p, h[2048];
  cudaMalloc(&p, sizeof h);
  cudaMemset(p, 0xaa, sizeof h);
  fill<<<1, 1>>>(p, 5);
  printf("%d\n", cudaMemcpy(h, p, sizeof h, cudaMemcpyDeviceToHost));
  for (int i = 0; i < 24; i++) printf("%08x%c", h[i], i % 4 == 3 ? '\n' : ' ');
  printf("%08x %08x\n", h[64], h[1000]);
}
