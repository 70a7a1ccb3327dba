// flags: -lcuda
// PTX that is loaded and linked as the program runs, and each way to launch it.
#include <cstring>
#include <string>
#include "show.h"

const std::string HEAD = ".version 8.0\n.target sm_90\n.address_size 64\n";
const std::string SCALE = R"(
.visible .func (.param .u32 result) scale(.param .u32 n) {
  .reg .u32 %a;
  ld.param.u32 %a, [n]; mul.lo.u32 %a, %a, 3; st.param.u32 [result], %a; ret;
})";
const std::string KERNEL = R"(
.visible .global .align 4 .u32 base = 100;
.visible .entry store(.param .u32 amount, .param .u64 out) {
  .reg .u32 %a, %b; .reg .u64 %p, %q;
  ld.param.u32 %a, [amount]; ld.param.u64 %p, [out]; mov.u32 %b, %tid.x;
  mad.wide.u32 %q, %b, 4, %p; add.u32 %a, %a, %b;
  { .param .u32 n; .param .u32 r; st.param.u32 [n], %a; call.uni (r), scale, (n); ld.param.u32 %a, [r]; }
  ld.global.u32 %b, [base]; add.u32 %a, %a, %b; st.u32 [%q], %a; ret;
})";
const std::string DECLARED = ".extern .func (.param .u32 result) scale(.param .u32 n);";

CUdeviceptr out;
int amount = 1;
void* arguments[] = {&amount, &out};
void report() {
  int values[2];
  cuMemcpyDtoH(values, out, 8); printf("%d %d\n", values[0], values[1]);
  amount++;
}

int main() {
  start();
  cuMemAlloc(&out, 8);
  CUmodule module, bad;
  CUfunction store, missing;
  CUdeviceptr base;
  size_t size;
  std::string whole = HEAD + SCALE + KERNEL;
  SHOW(cuModuleLoadData(&module, whole.c_str()));
  SHOW(cuModuleGetFunction(&missing, module, "scale"));
  SHOW(cuModuleGetFunction(&store, module, "store"));
  SHOW(cuModuleGetGlobal(&base, &size, module, "nothing"));
  SHOW(cuModuleGetGlobal(&base, &size, module, "base")); VALUE(size);
  SHOW(cuLaunchKernel(store, 1, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr)); report();
  SHOW(cuLaunchKernel(store, 1, 1, 1, 2000, 1, 1, 0, 0, arguments, nullptr));
  SHOW(cuLaunchKernel(nullptr, 1, 1, 1, 2, 1, 1, 0, 0, arguments, nullptr));
  cuMemsetD32(base, 200, 1);
  struct { int amount; CUdeviceptr out; } packed = {50, out};
  size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  SHOW(cuLaunchKernel(store, 1, 1, 1, 2, 1, 1, 0, 0, nullptr, extra)); report();
  SHOW(cuLaunchKernel(store, 1, 1, 1, 2, 1, 1, 0, 0, arguments, extra));
  SHOW(cuLaunchCooperativeKernel(store, 1, 1, 1, 2, 1, 1, 0, 0, arguments)); report();
  for (int attribute : {0, 1, 5, 6, 8, 9}) { int value; cuFuncGetAttribute(&value, CUfunction_attribute(attribute), store); VALUE(value); }
  int grid, block;
  SHOW(cuOccupancyMaxPotentialBlockSize(&grid, &block, store, nullptr, 0, 0)); VALUE(grid); VALUE(block);
  SHOW(cuOccupancyMaxPotentialBlockSize(&grid, &block, store, [](int threads) { return size_t(threads * 200); }, 0, 700));
  VALUE(grid); VALUE(block);

  CUgraph graph;
  CUgraphNode node;
  CUgraphExec exec;
  CUDA_KERNEL_NODE_PARAMS launch = {store, 1, 1, 1, 2, 1, 1, 0, arguments};
  cuGraphCreate(&graph, 0);
  SHOW(cuGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  cuGraphInstantiate(&exec, graph, 0); SHOW(cuGraphLaunch(exec, 0)); report();
  SHOW(cuModuleUnload(module));

  char log[4096] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, (void*)sizeof log};
  SHOW(cuModuleLoadDataEx(&bad, (HEAD + ".entry k() { frobnicate; }").c_str(), 2, options, values));
  VALUE(strstr(log, "frobnicate") != nullptr);
  SHOW(cuModuleLoadData(&bad, "no code at all"));
  SHOW(cuModuleLoad(&bad, "no/such/file"));

  CUlinkState link;
  void* cubin;
  SHOW(cuLinkCreate(0, nullptr, nullptr, &link));
  for (std::string part : {HEAD + DECLARED + KERNEL, HEAD + SCALE})
    SHOW(cuLinkAddData(link, CU_JIT_INPUT_PTX, part.data(), part.size() + 1, "part", 0, nullptr, nullptr));
  SHOW(cuLinkComplete(link, &cubin, &size));
  CUlibrary library;
  CUkernel kernel;
  unsigned count;
  SHOW(cuLibraryLoadData(&library, cubin, nullptr, nullptr, 0, nullptr, nullptr, 0));
  SHOW(cuLibraryGetKernelCount(&count, library)); VALUE(count);
  SHOW(cuLibraryGetKernel(&kernel, library, "store"));
  CUlaunchConfig configuration = {1, 1, 1, 2, 1, 1};
  SHOW(cuLaunchKernelEx(&configuration, (CUfunction)kernel, arguments, nullptr)); report();
  VALUE(cudaLaunchKernel((void*)kernel, 1, 2, arguments)); report();
  SHOW(cuLinkDestroy(link));
}
