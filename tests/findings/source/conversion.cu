// with: clang@22
// flags: -O3
#include "../common.h"

__global__ void too_large(int *out) {
  float large = 3e10f;
  out[threadIdx.x] = (int)large;  //~ conversion-range
}

int main() { too_large<<<1, 32>>>(zeros<int>(32)); }
