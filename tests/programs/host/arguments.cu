// Kernel parameters of odd sizes and of many kilobytes, and device printf of each kind of argument.
#include "../kit.h"

struct Odd { char c; short s; char tail[3]; };
struct alignas(16) Large { unsigned words[3000]; };
enum class Mode : unsigned char { ADD = 200 };

__global__ void take(bool flag, Odd odd, double d, Mode mode, Large large, signed char tiny, unsigned *out) {
  const int t = threadIdx.x;
  odd.tail[t % 3] += t;
  out[t] = large.words[t * 71 % 3000] + large.words[2999] + odd.tail[(t + t / 3) % 3] * odd.s + tiny * flag + int(mode);
  if (t == 37) printf("%c|%5hd|%-8.3e|%#llx|%+.2f|%10s|%*d|%%|%g|%hu\n", odd.c, odd.s, d, 0xfeedull << 30, float(tiny), "right", 4, t, 1e-5, int(mode));
}

int main() {
  static Large large;
  for (unsigned &word : large.words) word = next_random();
  Buffer<unsigned> out(64);
  take<<<1, 64>>>(true, {'q', -321, {1, 2, 3}}, 6.02e23, Mode::ADD, large, -9, out);
  cudaDeviceSynchronize();
  out.show("results");
}
