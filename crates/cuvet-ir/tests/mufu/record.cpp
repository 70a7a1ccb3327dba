// Prints hashes of what a real GPU's multi-function unit gives for every input.
//
//   nvcc -arch=sm_90 -cubin sweep.cu && nvcc record.cpp -lcuda -o record && ./record sweep.cubin > sm_90.txt
//
// A line has the function, the hash of a sample of inputs, and the hash of each run of 2^23 inputs in turn.
// `./record sweep.cubin FUNCTION FIRST STEP COUNT FILE...` writes outputs to files instead, to fit a model to.
#include <cuda.h>
#include <elf.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

constexpr uint32_t RANGE = 1 << 23, SAMPLES = 1 << 20, SAMPLE_STEP = 0x9e3779b1;
struct Function { std::string name; uint64_t code; };

// The instruction's tenth byte holds the function above two bits of format.
static std::vector<Function> functions() {
  const std::string names[] = {"COS", "SIN", "EX2", "LG2", "RCP", "RSQ", "RCP64H", "RSQ64H", "SQRT", "TANH"};
  const std::string formats[] = {"", ".F16", ".BF16"};
  std::vector<Function> all = {{"FCHK", 0}};
  for (uint64_t format = 0; format < 3; format++)
    for (uint64_t function = 0; function < 10; function++)
      if (!format || names[function].back() != 'H' || names[function] == "TANH")
        all.push_back({names[function] + formats[format], function << 2 | format});
  return all;
}

static void check(CUresult result) {
  if (result) fprintf(stderr, "CUDA error %d\n", result), exit(1);
}

// An instruction's low twelve bits are its opcode.
static uint64_t *find(std::string &cubin, uint64_t opcode) {
  auto *header = reinterpret_cast<Elf64_Ehdr *>(cubin.data());
  for (auto *section = reinterpret_cast<Elf64_Shdr *>(cubin.data() + header->e_shoff);; section++) {
    auto *code = reinterpret_cast<uint64_t *>(cubin.data() + section->sh_offset);
    for (size_t at = 0; section->sh_flags & SHF_EXECINSTR && at < section->sh_size / 8; at += 2)
      if ((code[at] & 0xfff) == opcode) return code + at;
  }
}

static CUfunction load(std::string cubin, bool fchk, uint64_t function) {
  uint64_t *mufu = find(cubin, 0x308), *compare = find(cubin, 0x20b);
  mufu[1] = (mufu[1] & ~0xff00ull) | function << 8;
  // FSETP.GEU becomes FCHK. That signals scoreboard 5 when it is done, so the next instruction waits for it.
  compare[0] += 0x302 - 0x20b;
  compare[1] = (compare[1] & 0xfff0000000000000) | 0x000f6a0000000000 | (compare[1] & 0xe0000);
  compare[3] |= 1ull << 57;
  CUmodule module;
  CUfunction kernel;
  check(cuModuleLoadData(&module, cubin.data()));
  check(cuModuleGetFunction(&kernel, module, fchk ? "fchk" : "mufu"));
  return kernel;
}

static uint32_t sweep(CUfunction kernel, uint32_t first, uint32_t step, uint32_t count, CUdeviceptr outputs) {
  CUdeviceptr sum = outputs + 4 * RANGE;
  void *arguments[] = {&first, &step, &outputs, &sum};
  uint32_t hash;
  check(cuMemsetD32(sum, 0, 1));
  check(cuLaunchKernel(kernel, count / 256, 1, 1, 256, 1, 1, 0, 0, arguments, 0));
  check(cuMemcpyDtoH(&hash, sum, 4));
  return hash;
}

int main(int argc, char **argv) {
  if (argc % 5 != 2) return fputs("usage: record CUBIN [FUNCTION FIRST STEP COUNT FILE]...\n", stderr), 2;
  std::ifstream file(argv[1], std::ios::binary);
  const std::string cubin(std::istreambuf_iterator<char>(file), {});
  CUcontext context;
  CUdeviceptr outputs;
  check(cuInit(0)), check(cuDevicePrimaryCtxRetain(&context, 0)), check(cuCtxSetCurrent(context));
  check(cuMemAlloc(&outputs, 4 * RANGE + 4));

  if (argc == 2) puts("format 1");
  for (const auto &[name, code] : functions()) {
    const CUfunction kernel = load(cubin, name == "FCHK", code);
    for (char **request = argv + 2; *request; request += 5) {
      if (name != request[0]) continue;
      std::vector<char> bytes(4 * strtoul(request[3], nullptr, 0));
      sweep(kernel, strtoul(request[1], nullptr, 0), strtoul(request[2], nullptr, 0), bytes.size() / 4, outputs);
      check(cuMemcpyDtoH(bytes.data(), outputs, bytes.size()));
      std::ofstream(request[4], std::ios::binary).write(bytes.data(), bytes.size());
    }
    if (argc > 2) continue;
    printf("%s %08x", name.c_str(), sweep(kernel, 0, SAMPLE_STEP, SAMPLES, outputs));
    const bool half = name.find('.') != name.npos;
    for (uint32_t range = 0; range < (half ? 1 : 512); range++)
      printf(" %08x", sweep(kernel, range * RANGE, 1, RANGE, outputs));
    puts("");
  }
}
