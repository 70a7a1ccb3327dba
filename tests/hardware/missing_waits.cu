// Takes single waits out of the kernels below, and counts the runs in which a GPU then gives another result.
//
//   nvcc -arch=sm_90 -cubin missing_waits.cu -o kernels.cubin && nvcc missing_waits.cu -lcuda -o record
//   ./record kernels.cubin < missing_waits.txt
//
// Each line of the input starts with a kernel, an instruction's offset and a scoreboard. No kernel has a loop, and the
// list holds no wait that an address depends on, so no mutant can hang or fault.
#include <cuda.h>
#include <elf.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

constexpr int THREADS = 256, ROWS = 32, RUNS = 20;

#define KERNEL(name) extern "C" __global__ void name(volatile unsigned *data)
#define ROW(n) (data + threadIdx.x)[(n) * THREADS]

KERNEL(loads) {
  unsigned a = ROW(0), b = ROW(1), c = ROW(2), d = ROW(3);
  ROW(4) = a * a + 7;
  ROW(5) = (b ^ a) * 3;
  ROW(6) = c * b + d;
}

// Each thread has a cache line of its own, so the stores queue up while their registers are used again.
KERNEL(stores) {
  volatile unsigned *line = data + threadIdx.x * ROWS;
  unsigned a = line[0];
#pragma unroll
  for (int n = 0; n < ROWS; n++) line[n] = a = a * (a | 1) + n;
}

KERNEL(functions) {
  float x = __uint2float_rz(ROW(0) >> 8) + 1, y = __frsqrt_rn(x) + __log2f(x);
  ROW(1) = __float2uint_rn(__sinf(y) * 1000 + 2000) * 5;
  ROW(2) = __popc(ROW(3)) * __clz(ROW(4)) + __brev(ROW(5));
}

KERNEL(doubles) {
  double x = __uint2float_rz(ROW(0)), y = (int)ROW(1);
  ROW(2) = __float_as_uint((float)(x * y + 1)) + 1;
  ROW(3) = (unsigned)(long long)(x * 0.5 + y) * 3;
}

KERNEL(shuffles) {
  unsigned a = ROW(0);
#pragma unroll
  for (int step = 16; step; step /= 2) a = a * 3 + __shfl_xor_sync(~0u, a, step);
  ROW(1) = a + __reduce_add_sync(~0u, a) * 5;
}

KERNEL(tiles) {
  __shared__ volatile unsigned tile[3][THREADS + 1];
  unsigned a = ROW(0), t = threadIdx.x;
  tile[0][t] = a;
  tile[1][t] = a * a;
  tile[2][t] = ROW(1);
  ROW(2) = tile[0][t] * 3 + 1;
  ROW(3) = tile[1][t] * tile[2][t];
  tile[0][t] = 0;
}

KERNEL(atomics) {
  unsigned *word = (unsigned *)&ROW(0);
  ROW(1) = atomicAdd(word, ROW(2)) * 3;
  ROW(3) = atomicExch(word, ROW(4) + 1) + 5;
}

static void must(CUresult result) {
  if (result != CUDA_SUCCESS) fprintf(stderr, "CUDA error %d\n", result), exit(1);
}

static size_t start_of(const std::string &cubin, const std::string &kernel) {
  auto *header = (const Elf64_Ehdr *)cubin.data();
  auto *sections = (const Elf64_Shdr *)(cubin.data() + header->e_shoff);
  const char *names = cubin.data() + sections[header->e_shstrndx].sh_offset;
  for (int i = 0; i < header->e_shnum; i++)
    if (names + sections[i].sh_name == ".text." + kernel) return sections[i].sh_offset;
  exit(1);
}

// Each seed gives other data, so a register that an earlier run left behind is never right by chance.
static std::vector<unsigned> run(const std::string &cubin, const std::string &kernel, unsigned seed) {
  std::vector<unsigned> words(THREADS * ROWS);
  for (unsigned &word : words) word = seed = seed * 1664525 + 1013904223;
  CUmodule module;
  CUfunction function;
  CUdeviceptr data;
  void *arguments[] = {&data};
  must(cuModuleLoadData(&module, cubin.data()));
  must(cuModuleGetFunction(&function, module, kernel.c_str()));
  must(cuMemAlloc(&data, words.size() * 4));
  must(cuMemcpyHtoD(data, words.data(), words.size() * 4));
  must(cuLaunchKernel(function, 1, 1, 1, THREADS, 1, 1, 0, nullptr, arguments, nullptr));
  must(cuMemcpyDtoH(words.data(), data, words.size() * 4));
  must(cuMemFree(data));
  must(cuModuleUnload(module));
  return words;
}

int main(int, char **argv) {
  std::ifstream file(argv[1], std::ios::binary);
  const std::string cubin(std::istreambuf_iterator<char>(file), {});
  CUcontext context;
  must(cuInit(0));
  must(cuDevicePrimaryCtxRetain(&context, 0));
  must(cuCtxSetCurrent(context));
  for (std::string line; getline(std::cin, line);) {
    char kernel[64];
    int offset, scoreboard, wrong = 0;
    if (sscanf(line.c_str(), "%63s %x SB%d", kernel, &offset, &scoreboard) != 3) return 1;
    std::string mutant = cubin;
    int bit = 116 + scoreboard;
    mutant[start_of(cubin, kernel) + offset + bit / 8] &= ~(1 << bit % 8);
    for (int seed = 0; seed < RUNS; seed++) {
      auto got = run(mutant, kernel, seed), right = run(cubin, kernel, seed);
      if (right != run(cubin, kernel, seed)) return 1;
      wrong += got != right;
    }
    printf("%s %04x SB%d wrong in %d of %d\n", kernel, offset, scoreboard, wrong, RUNS);
  }
}
