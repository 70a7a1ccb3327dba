// The user's own file is theirs, though it is named as a library's are, and even in the library's namespace.
#include "../common.h"

__global__ void sum(int *total) {
  *total += threadIdx.x; //~ global-race
}

namespace Kokkos {
__global__ void reverse(int *data) {
  data[threadIdx.x] = data[63 - threadIdx.x]; //~ global-race
}
}

int main() {
  int *data = counting<int>(64);
  sum<<<1, 64>>>(data);
  Kokkos::reverse<<<1, 64>>>(data);
  cudaFree(data);
}
