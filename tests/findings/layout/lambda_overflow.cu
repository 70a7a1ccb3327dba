// flags: --extended-lambda
// nvcc and clang put these captures in different places, and only clang's build sees the overflow.
#include <cstdio>

template <class Body> struct Loop { Body body; int first; };

template <class Body> __global__ void each(Loop<Body> loop, int step) { loop.body(loop.first + step * threadIdx.x); }

int main(int argc, char **) {
  int *out;
  cudaMallocManaged(&out, 8 * sizeof *out);
  const int scale = 1 << 29;
  int offset = argc;
  auto body = [=] __host__ __device__(int i) {
    int scaled = scale * i + offset; //~ signed-overflow
    out[i] = scaled;
  };
  each<<<1, 4>>>(Loop<decltype(body)>{body, 1}, 1);
  cudaDeviceSynchronize();
  printf("%d\n", out[1]);
}
