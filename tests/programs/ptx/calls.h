// Arguments and results of every shape, through direct, indirect and recursive calls.
#include <cstdio>
#define APART __device__ __noinline__

struct Bytes { signed char c[7]; };
struct Mixed { char tag; short count; double weight; bool flag; };
struct alignas(32) Wide { int values[24]; };

APART signed char narrow(signed char a, unsigned short b, bool c) { return c ? a - b : a + b; }
APART Bytes rotate(Bytes given, int by) {
  Bytes result;
  for (int i = 0; i < 7; i++) result.c[(i + by) % 7] = given.c[i];
  return result;
}
APART Mixed blend(Mixed a, float4 v, Mixed b) {
  if (a.flag) return b;
  return {char(a.tag + b.tag), short(a.count - b.count), a.weight + double(v.w), v.x > v.y};
}
APART int pick(Wide wide, int index) {
  wide.values[index % 24] += 100;
  return wide.values[index * 5 % 24] + int(size_t(&wide) % 32);
}
APART __int128 square(__int128 x) { return x * x; }
APART int permutations(int* used, int depth, int size) {
  if (depth == size) return 1;
  int own[4], total = 0;
  for (int i = 0; i < size; i++) {
    for (int j = 0; j < size; j++) own[j] = used[j] || i == j;
    if (!used[i]) total += permutations(own, depth + 1, size);
  }
  return total;
}
APART int on_the_stack(int count) {
  int* cells = (int*)alloca(count * sizeof(int));
  int none[4] = {}, total = 0;
  for (int i = 0; i < count; i++) cells[i] = i + permutations(none, 0, 2);
  for (int i = 0; i < count; i++) total += cells[i] * cells[count - 1 - i];
  return total;
}

struct Shape { __device__ virtual Mixed describe(int) const = 0; };
struct Named { int id = 40; __device__ virtual int name() const { return id; } };
struct Disc : Shape { __device__ Mixed describe(int n) const override { return {'d', short(n), 0.5, true}; } };
struct Tile : Named, Shape { __device__ Mixed describe(int n) const override { return {'t', short(name() - n), 2, false}; } };

APART int twice(int x) { return 2 * x; }
APART int negate(int x) { return -x; }
__device__ int (*steps[])(int) = {twice, negate, on_the_stack};

__device__ int by_table(unsigned key) {
  int value;
  asm volatile("{ ways: .branchtargets one, two, one, three; brx.idx %1, ways;"
               "three: mov.u32 %0, 3; bra done; one: mov.u32 %0, 1; bra done; two: mov.u32 %0, 2; done: }"
               : "=r"(value) : "r"(key % 4));
  return value;
}

enum { THREADS = 6, RESULTS = 10 };

__global__ void call(long long (*out)[RESULTS], Bytes bytes, const __grid_constant__ Wide wide) {
  int t = threadIdx.x, none[4] = {};
  long long* result = out[t];
  *result++ = narrow(-100 - t, 40000 + t, t & 1);
  *result++ = rotate(bytes, t).c[2];
  Mixed mixed = blend({1, -5, 1.25, t == 3}, make_float4(t, 2, 0, 0.5f), {char(t), 300, 8, true});
  *result++ = mixed.tag + 10 * mixed.count + (long long)(mixed.weight * 1e5) + mixed.flag;
  *result++ = pick(wide, t * 6) + wide.values[t];
  *result++ = square((__int128(t) << 40) - 3) >> 50;
  *result++ = permutations(none, 0, t % 5);
  Disc disc;
  Tile tile;
  const Shape* volatile shape = t % 3 ? (Shape*)&disc : &tile;
  mixed = shape->describe(t);
  *result++ = mixed.tag * 1000 + mixed.count;
  *result++ = steps[t % 3](t + 1);
  *result++ = by_table(t);
  *result++ = on_the_stack(t + 2);
}

int main() {
  long long (*out)[RESULTS];
  cudaMallocManaged(&out, THREADS * sizeof *out);
  cudaDeviceSetLimit(cudaLimitStackSize, 8192);
  Wide wide;
  for (int i = 0; i < 24; i++) wide.values[i] = i * i;
  call<<<1, THREADS>>>(out, {{-1, 2, -3, 4, -5, 6, -7}}, wide);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  for (int t = 0; t < THREADS; t++)
    for (int i = 0; i < RESULTS; i++) printf("%lld%c", out[t][i], i + 1 < RESULTS ? ' ' : '\n');
}
