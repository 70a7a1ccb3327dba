// Runs each line of cases.txt on the GPU, and prints one of these with the case's name and the memory that is left:
//
//   confirmed  wrong, and exactly as cuvet's SASS level has it
//   refuted    right, where cuvet says that it is wrong
//   unforeseen neither what the program means nor what cuvet's SASS level gives
//
// A case that is right, as foreseen, is only counted.
#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <vector>

static std::vector<uint8_t> from_hex(const std::string &text) {
  std::vector<uint8_t> bytes;
  for (size_t at = 0; at < text.size(); at += 2) bytes.push_back(std::stoi(text.substr(at, 2), nullptr, 16));
  return bytes;
}

static uint64_t hash(const std::vector<uint8_t> &bytes) {
  uint64_t sum = 0xcbf29ce484222325;
  for (uint8_t byte : bytes) sum = (sum ^ byte) * 0x100000001b3;
  return sum;
}

int main() {
  CUcontext context;
  CUdeviceptr rows;
  char gpu[256];
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuMemAlloc(&rows, 1 << 20) ||
      cuDeviceGetName(gpu, sizeof gpu, 0))
    return fputs("cannot use the GPU\n", stderr), 2;
  printf("gpu %s\n", gpu);

  std::ifstream cases("cases.txt");
  std::map<std::string, CUmodule> modules;
  std::map<std::string, int> counts;
  std::string name, cubin, kernel, parameter_text, input;
  unsigned threads;
  uint64_t expected, predicted;
  while (cases >> name >> cubin >> kernel >> threads >> parameter_text >> input >> expected >> predicted) {
    std::vector<uint8_t> parameters = from_hex(parameter_text), memory = from_hex(input);
    memcpy(parameters.data(), &rows, sizeof rows);
    size_t size = parameters.size();
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    CUfunction function;
    CUresult status = modules.count(cubin) ? CUDA_SUCCESS : cuModuleLoad(&modules[cubin], cubin.c_str());
    if (!status) status = cuModuleGetFunction(&function, modules[cubin], kernel.c_str());
    if (!status) status = cuMemcpyHtoD(rows, memory.data(), memory.size());
    if (!status) status = cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, 0, nullptr, extra);
    if (!status) status = cuMemcpyDtoH(memory.data(), rows, memory.size());
    const uint64_t actual = hash(memory);
    const std::string verdict = status                ? "error-" + std::to_string(status)
                                : actual == predicted ? (actual == expected ? "right" : "confirmed")
                                : actual == expected  ? "refuted"
                                                      : "unforeseen";
    counts[verdict]++;
    if (verdict == "right") continue;
    printf("%s %s ", verdict.c_str(), name.c_str());
    for (size_t at = 0; at < memory.size() && !status; at++) printf("%02x", memory[at]);
    puts("");
  }
  for (const auto &count : counts) fprintf(stderr, "%d %s\n", count.second, count.first.c_str());
  counts.erase("right"), counts.erase("confirmed");
  return !counts.empty();
}
