// Unwritten values that travel before they are used. Each is zero by luck.
#include "../common.h"

struct Pair { int key, value; };

__global__ void set_keys(Pair *pairs) { pairs[threadIdx.x].key = threadIdx.x; }
__global__ void copy_pairs(Pair *to, const Pair *from) { to[threadIdx.x] = from[threadIdx.x]; }

__global__ void use_values(const Pair *pairs, int *out) {
  out[threadIdx.x] = pairs[threadIdx.x].value + 1; //~ uninitialized-global
}

__global__ void count_into(int *counter) {
  atomicAdd(counter, 1); //~ uninitialized-global
}

__global__ void as_index(const int *index, const int *table, int *out) {
  out[threadIdx.x] = table[index[threadIdx.x]]; //~ uninitialized-global
}

__global__ void half_filled(int *out, int count) {
  __shared__ int stage[64];
  if (threadIdx.x < count) stage[threadIdx.x] = 1;
  __syncthreads();
  for (int gap = 32; gap > 0; gap /= 2) {
    if (threadIdx.x < gap) stage[threadIdx.x] += stage[threadIdx.x + gap]; //~ uninitialized-shared
    __syncthreads();
  }
  if (threadIdx.x == 0) *out = stage[0];
}

__global__ void accumulator(const int *in, int *out, int count) {
  int sum;
  for (int i = 0; i < count; i++) sum += in[i]; //~ uninitialized-local
  *out = sum;
}

__global__ void set_sometimes(const int *in, int *out) {
  int best;
  if (in[threadIdx.x] > 3) best = in[threadIdx.x];
  if (best > 10) out[threadIdx.x] = 1; //~ uninitialized-local
}

__global__ void bins(const int *in, int *out) {
  int counts[4];
  counts[0] = 0;
  for (int i = 0; i < 8; i++) counts[in[i] % 4]++; //~ uninitialized-local
  *out = counts[in[1] % 4];
}

__device__ __forceinline__ int first_only(int turn) {
  int value;
  if (turn == 0) value = 1;
  return value; //~ uninitialized-local
}

__global__ void called_again(int *out, int turns) {
  for (int turn = 0; turn < turns; turn++) out[turn] = first_only(turn) + 1;
}

__global__ void declared_in_loop(int *out, int turns) {
  for (int turn = 0; turn < turns; turn++) {
    int gain;
    if (turn == 0) gain = 2;
    out[turn] = gain + 1; //~ uninitialized-local
  }
}

__global__ void array_in_loop(int *out, int turns) {
  do {
    short tile[3];
    for (int i = 0; i < turns; i++) tile[i] = i;
    out[turns] = tile[out[63] + 2] + 1; //~ uninitialized-local
  } while (--turns > 1);
}

__global__ void tried_again(int *out, int tries) {
  while (true) {
    int step;
    if (tries == 2) step = 1;
    if (tries > 0) goto use;
    return;
  use:
    *out = step + 1; //~ uninitialized-local
    if (--tries) continue;
    break;
  }
}

int main() {
  Pair *a = unwritten<Pair>(32), *b = unwritten<Pair>(32), *c = unwritten<Pair>(32);
  int *in = counting<int>(64), *out = zeros<int>(64);
  set_keys<<<1, 32>>>(a);
  copy_pairs<<<1, 32>>>(b, a);
  cudaMemcpy(c, b, 32 * sizeof(Pair), cudaMemcpyDeviceToDevice);
  use_values<<<1, 32>>>(c, out);
  count_into<<<1, 32>>>(unwritten<int>(1));
  as_index<<<1, 32>>>(unwritten<int>(32), in, out);
  half_filled<<<1, 64>>>(out, 50);
  accumulator<<<1, 1>>>(in, out, 4);
  set_sometimes<<<1, 32>>>(in, out);
  bins<<<1, 1>>>(in, out);
  called_again<<<1, 1>>>(out, 2);
  declared_in_loop<<<1, 1>>>(out, 2);
  array_in_loop<<<1, 1>>>(zeros<int>(64), 3);
  tried_again<<<1, 1>>>(out, 2);
  cudaDeviceSynchronize();
}
