// __restrict__ counts behind a macro or a type's name too.
#include "../common.h"

#define NO_ALIAS __restrict__
__global__ void by_macro(int *NO_ALIAS out, const int *in) {
  out[threadIdx.x] = in[threadIdx.x] + 1; //~ restrict-aliasing
}

typedef int *__restrict__ Output;
__global__ void by_typedef(Output out, const int *in) {
  out[threadIdx.x] = in[threadIdx.x] * 3; //~ restrict-aliasing
}

namespace solver {
__global__ void in_namespace(Output out, const int *in) {
  out[threadIdx.x] = in[threadIdx.x] * 5; //~ restrict-aliasing
}
}

int main() {
  int *data = counting<int>(32);
  by_macro<<<1, 32>>>(data, data);
  by_typedef<<<1, 32>>>(data, data);
  solver::in_namespace<<<1, 32>>>(data, data);
  cudaFree(data);
}
