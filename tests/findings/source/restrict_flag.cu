// flags: -restrict
// This flag makes every pointer that a kernel takes __restrict__.
#include "../common.h"

__global__ void doubles(int *out, const int *in) {
  out[threadIdx.x] = 2 * in[threadIdx.x]; //~ restrict-aliasing
}

int main() {
  int *data = counting<int>(32);
  doubles<<<1, 32>>>(data, data);
  cudaFree(data);
}
