#include <cstdio>

struct Image {
#ifndef __CUDA_ARCH__
  const char *title;
#endif
  int width, height;
};

__global__ void area(Image image, int *out) { *out = image.width * image.height; } //~ layout-mismatch

int main() {
  int *out;
  cudaMallocManaged(&out, sizeof *out);
  Image image{};
  image.width = image.height = 4;
  area<<<1, 1>>>(image, out);
  cudaDeviceSynchronize();
  printf("%d\n", *out);
}

// Its address has a relocation of its own kind in the host's debug information.
thread_local int calls;
