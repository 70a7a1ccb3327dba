// flags: -lcuda
// CUDA's environment variables, each in a process of its own.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>

#include "show.h"

// It ends when the host says so, or else after a while.
__global__ void linger(volatile int* flags) {
  for (int i = 0; i < 100000 && !flags[0]; i++) {}
  flags[1] = 1;
}

const char PTX[] = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry nothing() { ret; }\n";

static void devices() {
  int count = -1, device = -1;
  const cudaError_t status = cudaGetDeviceCount(&count);
  printf("%s, %d", cudaGetErrorName(status), count);
  printf(", %s, %d", cudaGetErrorName(cudaGetDevice(&device)), cuInit(0));
  printf(", %d\n", cuDeviceGetCount(&count));
}

static void blocking() {
  int* flags;
  cudaMallocHost(&flags, 8);
  flags[0] = flags[1] = 0;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  linger<<<1, 1, 0, stream>>>(flags);
  VALUE(((volatile int*)flags)[1]);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  flags[1] = 0;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  linger<<<1, 1, 0, stream>>>(flags);
  VALUE(cudaStreamEndCapture(stream, &graph));
  cudaGraphInstantiate(&executable, graph), cudaGraphLaunch(executable, stream);
  VALUE(((volatile int*)flags)[1]);
  cudaDeviceSynchronize();
}

static void loading() {
  start();
  CUmoduleLoadingMode mode;
  CUmodule module;
  cudaFuncAttributes attributes;
  cuModuleGetLoadingMode(&mode);
  printf("mode %d, PTX %d, kernel %d\n", mode, cuModuleLoadData(&module, PTX), cudaFuncGetAttributes(&attributes, linger));
}

static void with(const char* name, const char* value, void (*show)()) {
  printf("%s='%s': ", name, value), fflush(stdout);
  if (fork() == 0) setenv(name, value, 1), show(), exit(0);
  wait(nullptr);
}

int main() {
  for (auto list : {"", "0", "-1", "0,-1", "-1,0", "0,1", "0,0", " 0", "0x", "00", "+0", ",0", "0,", "none", "GPU-"})
    with("CUDA_VISIBLE_DEVICES", list, devices);
  for (auto order : {"PCI_BUS_ID", "FASTEST_FIRST", "other"}) with("CUDA_DEVICE_ORDER", order, devices);
  with("CUDA_LAUNCH_BLOCKING", "1", blocking);
  for (auto mode : {"EAGER", "LAZY", "eager"}) with("CUDA_MODULE_LOADING", mode, loading);
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  for (auto value : {"0", "1"}) with("CUDA_DISABLE_PTX_JIT", value, loading);
  with("CUDA_DISABLE_JIT", "1", loading);
  with("CUDA_FORCE_PTX_JIT", "1", loading);
  setenv("CUDA_DISABLE_PTX_JIT", "1", 1);
  with("CUDA_FORCE_PTX_JIT", "1", loading);
  with("CUDA_FORCE_JIT", "1", loading);
}
