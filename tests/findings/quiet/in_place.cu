// In-place calls are legal where no parameter is __restrict__, whatever the names and comments say.
#include "../common.h"

struct Unrestricted {
  int value;
};

__global__ void by_name(int *out, const int *restricted) { out[threadIdx.x] = restricted[threadIdx.x] + 1; }

__global__ void by_type(Unrestricted *out, const Unrestricted *in) { out[threadIdx.x].value = 2 * in[threadIdx.x].value; }

#define NOT_RESTRICT
__global__ void by_macro(int *NOT_RESTRICT out, const int *in) { out[threadIdx.x] = in[threadIdx.x] - 3; }

int main() {
  int *data = counting<int>(32);
  by_name<<<1, 32>>>(data, data);
  by_type<<<1, 32>>>((Unrestricted *)data, (Unrestricted *)data);
  by_macro<<<1, 32>>>(data, data);
  cudaFree(data);
}
