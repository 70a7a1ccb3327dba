// also on: sm_75 sm_120
// Virtual calls, function pointers and member pointers that differ within a warp.
#include <new>

#include "../kit.h"

struct Node {
  __device__ virtual long long value(int x) const = 0;
  __device__ virtual ~Node() {}
};
struct Named { char tag = 'n'; __device__ virtual int weight() const { return tag; } };
struct Leaf : Node {
  int constant;
  __device__ Leaf(int constant) : constant(constant) {}
  __device__ long long value(int x) const override { return constant * x; }
};
struct Pair : Named, Node {
  const Node *left, *right;
  __device__ Pair(const Node *left, const Node *right) : left(left), right(right) {}
  __device__ long long value(int x) const override { return x & 1 ? left->value(x / 2) - weight() : left->value(x + 1) * right->value(x / 3); }
  __device__ int weight() const override { return 5; }
};

struct Wide { double d; short s[5]; };
__device__ Wide grow(Wide w, int n) { w.d += n, w.s[n % 5]++; return w; }
__device__ Wide shrink(Wide w, int n) { return n ? shrink(grow(w, -n % 3 + 2), n / 2) : w; }
__device__ Wide (*const steps[])(Wide, int) = {grow, shrink};

__global__ void evaluate(long long *out) {
  const int t = threadIdx.x;
  Leaf a(t), b(3 - t);
  Pair inner(&a, &b), outer(t % 3 ? (Node *)&inner : &b, &inner);
  const Node *nodes[] = {&a, &inner, &outer};
  auto member = &Node::value;
  Wide w = {};
  for (int i = 0; i < t % 6; i++) w = steps[(t >> i) & 1](w, t + i);
  out[t] = (nodes[t % 3]->*member)(t) * 1000 + (long long)w.d + w.s[t % 5];
}

int main() {
  cudaDeviceSetLimit(cudaLimitStackSize, 4096);
  Buffer<long long> out(75);
  evaluate<<<1, 75>>>(out);
  out.show("values");
}
