// Each thread grows a search tree on the device heap, which later launches walk and free.
#include "../kit.h"

struct Tree {
  unsigned key;
  Tree *children[2] = {};
  __device__ ~Tree() { delete children[0], delete children[1]; }
  __device__ unsigned walk(unsigned hash) const {
    if (children[0]) hash = children[0]->walk(hash);
    hash = hash * 31 + key;
    return children[1] ? children[1]->walk(hash) : hash;
  }
};

__global__ void grow(const unsigned *keys, Tree **roots) {
  for (int i = 0; i <= threadIdx.x % 9; i++) {
    const unsigned key = keys[threadIdx.x + i];
    Tree **place = roots + threadIdx.x;
    while (*place) place = (*place)->children + (key > (*place)->key);
    *place = new Tree{key};
  }
}

__global__ void fell(Tree **roots, unsigned *out) {
  const int t = blockDim.x - 1 - threadIdx.x, length = 1 + t % 23;
  char *text = (char *)malloc(length);
  memset(text, t, length);
  memcpy(text, &roots[t]->key, min(length, 3));
  out[t] = roots[t]->walk(text[length / 2]) + (malloc(size_t(1) << 40) == nullptr);
  free(text);
  delete roots[t];
}

int main() {
  cudaDeviceSetLimit(cudaLimitStackSize, 4096);
  Buffer<unsigned> keys(64, any_word), out(45);
  Buffer<Tree *> roots(45);
  grow<<<1, 45>>>(keys, roots);
  fell<<<1, 45>>>(roots, out);
  out.show("walked");
}
