// Graphs built node by node, edited, cloned and updated.
#include "show.h"

#if CUDART_VERSION >= 13000
#define NO_EDGE_DATA nullptr,
#else
#define NO_EDGE_DATA
#endif
__device__ int symbol[2];
__global__ void add(int* p, int amount) { p[threadIdx.x] += amount; }
void say(void* text) { printf("%s\n", (char*)text); }
int *device, *pinned;

void run(cudaGraphExec_t exec) {
  cudaGraphLaunch(exec, 0); cudaDeviceSynchronize();
  printf("%x %x %x %x\n", pinned[0], pinned[1], pinned[2], pinned[3]);
}
void update(const char* what, cudaGraphExec_t exec, cudaGraph_t graph) {
  cudaGraphExecUpdateResultInfo info;
  show(what, cudaGraphExecUpdate(exec, graph, &info)); VALUE(info.result);
}

int main() {
  cudaMalloc(&device, 16); cudaMallocHost(&pinned, 16);
  cudaGraph_t graph, child, clone;
  cudaGraphExec_t exec;
  cudaGraphNode_t fill, kernel, copy, host, nested, empty, found, list[8], to[8];
  size_t count;
  int amount = 5;
  void* args[] = {&device, &amount};
  SHOW(cudaGraphCreate(&graph, 1));
  cudaGraphCreate(&graph, 0); cudaGraphCreate(&child, 0);
  cudaMemsetParams pattern = {device, 0, 0x1234, 3, 8, 1};
  SHOW(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &pattern));
  pattern.elementSize = 2;
  SHOW(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &pattern));
  cudaKernelNodeParams launch = {(void*)add, dim3(1), dim3(2000), 0, args, nullptr}, back;
  SHOW(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &launch));
  launch.blockDim = 3;
  SHOW(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &launch));
  amount = 6;
  SHOW(cudaGraphKernelNodeGetParams(kernel, &back)); VALUE(back.func == add); VALUE(*(int*)back.kernelParams[1]);
  SHOW(cudaGraphKernelNodeGetParams(fill, &back));
  SHOW(cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, pinned, device, 16, cudaMemcpyDeviceToHost));
  SHOW(cudaGraphAddDependencies(graph, &kernel, &copy, NO_EDGE_DATA 1));
  SHOW(cudaGraphAddDependencies(graph, &kernel, &copy, NO_EDGE_DATA 1));
  SHOW(cudaGraphAddDependencies(graph, &copy, &copy, NO_EDGE_DATA 1));
  SHOW(cudaGraphRemoveDependencies(graph, &fill, &copy, NO_EDGE_DATA 1));
  cudaHostNodeParams speak = {say, (void*)"in the child"};
  cudaGraphAddHostNode(&host, child, nullptr, 0, &speak);
  SHOW(cudaGraphAddEmptyNode(&empty, graph, &host, 1));
  SHOW(cudaGraphAddChildGraphNode(&nested, graph, &copy, 1, child));
  SHOW(cudaGraphAddMemcpyNodeToSymbol(&found, graph, &kernel, 1, symbol, device, 4, 4, cudaMemcpyDeviceToDevice));
  cudaGraphGetRootNodes(graph, nullptr, &count); VALUE(count);
  count = 8; cudaGraphGetEdges(graph, list, to, NO_EDGE_DATA &count); VALUE(count); VALUE(list[0] == fill); VALUE(to[7] == nullptr);
  count = 8; cudaGraphNodeGetDependentNodes(kernel, list, NO_EDGE_DATA &count); VALUE(count);
  count = 2; cudaGraphGetNodes(graph, list, &count); VALUE(count); VALUE(list[1] == kernel);
  cudaMemcpy3DParms box;
  SHOW(cudaGraphMemcpyNodeGetParams(copy, &box)); VALUE(box.extent.width); VALUE(box.extent.depth); VALUE(box.dstPtr.ptr == pinned);

  SHOW(cudaGraphInstantiate(&exec, graph)); run(exec);
  cudaMemcpyFromSymbol(&amount, symbol, 4, 4); VALUE(amount);
  amount = 0x100;
  SHOW(cudaGraphKernelNodeSetParams(kernel, &launch)); run(exec);
  update("new argument", exec, graph); run(exec);
  amount = 0x200;
  SHOW(cudaGraphExecKernelNodeSetParams(exec, kernel, &launch)); run(exec);
  SHOW(cudaGraphExecKernelNodeSetParams(exec, fill, &launch));
  SHOW(cudaGraphNodeSetEnabled(exec, kernel, 0)); run(exec);
  SHOW(cudaGraphNodeSetEnabled(exec, nested, 0));
  SHOW(cudaGraphClone(&clone, graph));
  update("clone", exec, clone); run(exec);
  SHOW(cudaGraphNodeFindInClone(&found, copy, clone));
  SHOW(cudaGraphNodeFindInClone(&empty, host, clone));
  cudaGraphAddEmptyNode(&empty, clone, &found, 1);
  update("extra node", exec, clone);
  SHOW(cudaGraphDestroyNode(empty));
  update("node removed again", exec, clone);
  SHOW(cudaGraphAddDependencies(graph, &copy, &fill, NO_EDGE_DATA 1));
  update("extra edge", exec, graph);
  SHOW(cudaGraphExecDestroy(exec));
  SHOW(cudaGraphInstantiate(&exec, graph));

  cudaGraph_t other;
  cudaGraphCreate(&other, 0); cudaGraphAddEmptyNode(&empty, other, nullptr, 0);
  cudaGraphInstantiate(&exec, child);
  update("other type", exec, other);
  cudaEvent_t start, stop;
  float ms;
  cudaEventCreate(&start); cudaEventCreate(&stop);
  cudaGraphAddEventRecordNode(&found, other, &empty, 1, start); cudaGraphAddEventRecordNode(&found, other, &found, 1, stop);
  cudaGraphInstantiate(&exec, other); run(exec);
  SHOW(cudaEventElapsedTime(&ms, start, stop));
  SHOW(cudaGraphDestroy(nullptr));
  SHOW(cudaGraphLaunch(nullptr, 0));
}
