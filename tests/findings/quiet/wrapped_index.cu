// verdict: clean
#include "../common.h"

__global__ void mark(unsigned char *table, unsigned row, unsigned width) {
  table[row * width] = 1;  //~ index-wrap
  // These wrap too, and mean to.
  table[row * 2654435761u] = 2;
  table[(threadIdx.x - 1) * width + 2 * width] = 3;
}

int main() {
  mark<<<1, 1>>>(unwritten<unsigned char>(1050000ull * 4096), 1049000, 4096);
  return cudaDeviceReset();
}
