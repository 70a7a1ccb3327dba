// Graphs that allocate and free memory, user objects, and the generic node calls.
#include <atomic>
#include <thread>
#include "show.h"

#if CUDART_VERSION >= 13000
#define NO_EDGE_DATA nullptr,
#else
#define NO_EDGE_DATA
#endif
std::atomic<int> destroyed;
__global__ void store(int* p, int value) { *p = value; }
int peek(void* p) { int value = -1; cudaMemcpy(&value, p, 4, cudaMemcpyDeviceToHost); return value; }

int main() {
  cudaGraph_t graph, freeing, clone;
  cudaGraphExec_t exec, second, release;
  cudaGraphNode_t allocate, kernel, node;
  cudaMemAllocNodeParams request = {}, back;
  request.poolProps.allocType = cudaMemAllocationTypePinned;
  request.poolProps.location.type = cudaMemLocationTypeDevice;
  request.bytesize = 100;
  cudaGraphCreate(&graph, 0); cudaGraphCreate(&freeing, 0);
  SHOW(cudaGraphAddMemAllocNode(&allocate, graph, nullptr, 0, &request));
  SHOW(cudaGraphMemAllocNodeGetParams(allocate, &back)); VALUE(back.dptr == request.dptr); VALUE(back.bytesize);
  int value = 7;
  void* args[] = {&request.dptr, &value};
  cudaGraphNodeParams generic = {cudaGraphNodeTypeKernel};
  generic.kernel = {(void*)store, dim3(1), dim3(1), 0, args, nullptr};
  SHOW(cudaGraphAddNode(&kernel, graph, &allocate, NO_EDGE_DATA 1, &generic));
  SHOW(cudaGraphClone(&clone, graph));
  SHOW(cudaGraphDestroyNode(kernel));
  SHOW(cudaGraphAddChildGraphNode(&node, freeing, nullptr, 0, graph));
  SHOW(cudaGraphInstantiate(&exec, graph));
  SHOW(cudaGraphInstantiate(&second, graph));
  SHOW(cudaGraphLaunch(exec, 0)); VALUE(peek(request.dptr));
  SHOW(cudaGraphLaunch(exec, 0));
  SHOW(cudaFree(request.dptr));
  value = 8;
  SHOW(cudaGraphExecNodeSetParams(exec, kernel, &generic));
  SHOW(cudaGraphLaunch(exec, 0)); VALUE(peek(request.dptr));
  SHOW(cudaGraphAddMemFreeNode(&node, freeing, nullptr, 0, &value));
  SHOW(cudaGraphAddMemFreeNode(&node, freeing, nullptr, 0, request.dptr));
  SHOW(cudaGraphInstantiate(&release, freeing));
  SHOW(cudaGraphLaunch(release, 0));
  SHOW(cudaGraphLaunch(exec, 0));
  SHOW(cudaFreeAsync(request.dptr, 0));
  cudaGraphExecDestroy(exec);
  SHOW(cudaGraphInstantiateWithFlags(&exec, graph, cudaGraphInstantiateFlagAutoFreeOnLaunch));
  unsigned long long flags;
  SHOW(cudaGraphExecGetFlags(exec, &flags)); VALUE(flags);
  SHOW(cudaGraphUpload(exec, 0));
  SHOW(cudaGraphLaunch(exec, 0)); SHOW(cudaGraphLaunch(exec, 0)); VALUE(peek(request.dptr));
  SHOW(cudaDeviceGraphMemTrim(0));

  cudaUserObject_t object;
  cudaGraph_t owner;
  cudaGraphCreate(&owner, 0); cudaGraphAddEmptyNode(&node, owner, nullptr, 0);
  SHOW(cudaUserObjectCreate(&object, nullptr, [](void*) { destroyed++; }, 1, 0));
  SHOW(cudaUserObjectCreate(&object, nullptr, [](void*) { destroyed++; }, 1, cudaUserObjectNoDestructorSync));
  SHOW(cudaGraphRetainUserObject(owner, object, 1, cudaGraphUserObjectMove));
  cudaGraphInstantiate(&second, owner); cudaGraphDestroy(owner); cudaDeviceSynchronize(); VALUE(destroyed.load());
  cudaGraphExecDestroy(second);
  for (int i = 0; i < 5000 && !destroyed; i++) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  VALUE(destroyed.load());

  cudaStream_t stream;
  cudaStreamCaptureStatus status;
  const cudaGraphNode_t* frontier;
  size_t count;
  int* device;
  cudaStreamCreate(&stream); cudaMalloc(&device, 8);
  cudaGraphCreate(&owner, 0); cudaGraphAddEmptyNode(&node, owner, nullptr, 0);
  SHOW(cudaStreamBeginCaptureToGraph(stream, owner, &node, nullptr, 1, cudaStreamCaptureModeRelaxed));
  store<<<1, 1, 0, stream>>>(device, 1);
  SHOW(cudaStreamGetCaptureInfo(stream, &status, nullptr, &clone, &frontier, NO_EDGE_DATA &count));
  VALUE(status); VALUE(clone == owner); VALUE(count);
  kernel = frontier[0];
  SHOW(cudaStreamUpdateCaptureDependencies(stream, &node, NO_EDGE_DATA 1, cudaStreamSetCaptureDependencies));
  store<<<1, 1, 0, stream>>>(device + 1, 2);
  SHOW(cudaStreamUpdateCaptureDependencies(stream, &kernel, NO_EDGE_DATA 1, cudaStreamAddCaptureDependencies));
  SHOW(cudaStreamEndCapture(stream, &clone)); VALUE(clone == owner);
  cudaGraphNodeGetDependentNodes(node, nullptr, NO_EDGE_DATA &count); VALUE(count);
  cudaLaunchAttributeValue attribute = {};
  attribute.priority = -2;
  SHOW(cudaGraphKernelNodeSetAttribute(kernel, cudaLaunchAttributePriority, &attribute)); attribute = {};
  SHOW(cudaGraphKernelNodeGetAttribute(kernel, cudaLaunchAttributePriority, &attribute)); VALUE(attribute.priority);
  cudaGraphInstantiate(&second, owner); cudaGraphLaunch(second, stream); VALUE(peek(device)); VALUE(peek(device + 1));
}
