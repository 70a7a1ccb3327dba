// flags: -std=c++20
// verdict: front-end
#include <cstdio>

// Computes the first offset of each view in a list.
struct Unchecked {};

template <class A, class B> struct Both {
  [[no_unique_address]] A first;
  [[no_unique_address]] B second;
  __host__ __device__ Both(const A &a, const B &b) : first(a), second(b) {}
};

struct View {
  [[no_unique_address]] Both<long, Both<int, Unchecked>> shape;
  int bias;
  View(long start, int stride, int b) : shape(start, {stride, Unchecked()}), bias(b) {}
};

__global__ void gather(const View *views, int *out) {
  const View &v = views[threadIdx.x];
  out[threadIdx.x] = v.shape.first * v.shape.second.first + v.bias;
}

int main() {
  const View views[] = {{1, 2, 500}, {3, 4, 600}, {5, 6, 700}, {0, 0, 0}, {0, 0, 0}};
  int out[3] = {};
  View *d_in;
  int *d_out;
  cudaMalloc(&d_in, sizeof views);
  cudaMalloc(&d_out, sizeof out);
  cudaMemcpy(d_in, views, sizeof views, cudaMemcpyHostToDevice);
  cudaMemset(d_out, 0, sizeof out);
  gather<<<1, 3>>>(d_in, d_out);
  cudaMemcpy(out, d_out, sizeof out, cudaMemcpyDeviceToHost);
  for (int i = 0; i < 3; i++) printf("%d\n", out[i]);
  return 0;
}
