// Runs each instruction of a recording on a real GPU and prints the recording with fresh hashes.
//
//   ptxas -arch=sm_90 host.ptx -o host.cubin && nvcc record.cpp -lcuda -o record
//   ./record host.cubin operands.txt sm_90.txt [RESULTS_FILE] > new.txt
//
// RESULTS_FILE gets every thread's four result words, for finding out why a hash differs.
#include <cuda.h>
#include <elf.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

constexpr size_t BLOCK = 256, OPERAND_WORDS = 8, RESULT_WORDS = 4, TAG = 9;

static char *code_of(std::string &cubin) {
  auto *header = reinterpret_cast<Elf64_Ehdr *>(cubin.data());
  auto *section = reinterpret_cast<Elf64_Shdr *>(cubin.data() + header->e_shoff);
  while (!(section->sh_flags & SHF_EXECINSTR)) section++;
  return cubin.data() + section->sh_offset;
}

static void encode(const std::string &line, char *instruction) {
  const uint64_t words[] = {std::stoull(line.substr(TAG + 16, 16), nullptr, 16),
                            std::stoull(line.substr(TAG, 16), nullptr, 16)};
  memcpy(instruction, words, sizeof words);
}

static bool run(const std::string &cubin, CUdeviceptr in, CUdeviceptr out, std::vector<uint32_t> &results) {
  CUmodule module;
  CUfunction kernel;
  void *arguments[] = {&in, &out};
  return !cuModuleLoadData(&module, cubin.data()) && !cuModuleGetFunction(&kernel, module, "form") &&
         !cuLaunchKernel(kernel, results.size() / RESULT_WORDS / BLOCK, 1, 1, BLOCK, 1, 1, 0, 0, arguments, 0) &&
         !cuMemcpyDtoH(results.data(), out, results.size() * 4) && !cuModuleUnload(module);
}

int main(int argc, char **argv) {
  if (argc < 4) return fputs("usage: record CUBIN OPERANDS RECORDING [RESULTS_FILE]\n", stderr), 2;
  std::ifstream cubin_file(argv[1], std::ios::binary), operand_file(argv[2]), recording(argv[3]);
  std::string cubin(std::istreambuf_iterator<char>(cubin_file), {});
  std::vector<uint32_t> operands;
  for (uint32_t word; operand_file >> std::hex >> word;) operands.push_back(word);
  std::vector<uint32_t> results(operands.size() / OPERAND_WORDS * RESULT_WORDS);

  std::vector<std::string> forms;
  char *next = code_of(cubin), *slot = nullptr;
  for (std::string line; std::getline(recording, line);) {
    const std::string tag = line.substr(0, line.find(' '));
    if (tag == "frame" || tag == "slot") {
      if (tag == "slot") slot = next;
      encode(line, next), next += 16;
    } else if (tag != "#" && tag != "format") {
      forms.push_back(line);
      continue;
    }
    puts(line.c_str());
  }
  fflush(stdout);
  FILE *dump = fopen(argc > 4 ? argv[4] : "/dev/null", "wb");

  // A fault ends a process's use of the GPU, so a new child takes over after each.
  auto &done = *static_cast<size_t *>(mmap(0, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  while (done < forms.size()) {
    if (fork()) {
      int status;
      if (wait(&status), status) return fputs("cannot use the GPU\n", stderr), 1;
      continue;
    }
    CUcontext context;
    CUdeviceptr in, out;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemAlloc(&in, operands.size() * 4) || cuMemAlloc(&out, results.size() * 4) ||
        cuMemcpyHtoD(in, operands.data(), operands.size() * 4))
      _exit(1);
    for (bool ran = true; ran && done < forms.size(); done++) {
      encode(forms[done], slot);
      ran = run(cubin, in, out, results);
      uint32_t hash = 0;
      for (uint32_t word : results) hash = (hash ^ word) * 0x9e3779b1, hash ^= hash >> 15;
      ran ? printf("%08x", hash) : printf("faults  ");
      puts(forms[done].c_str() + TAG - 1);
      fwrite(results.data(), 4, results.size(), dump);
    }
    fflush(nullptr), _exit(0);
  }
}
