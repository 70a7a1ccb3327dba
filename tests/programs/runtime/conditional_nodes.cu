// Conditional graph nodes: each kind, nested bodies, default values, capture, updates, and what is refused.
#include "show.h"

#if CUDART_VERSION >= 13000
#define NO_EDGE_DATA nullptr,
#else
#define NO_EDGE_DATA
#endif
using Handle = cudaGraphConditionalHandle;
__device__ int counts[4];
__global__ void count(int index) { counts[index]++; }
__global__ void set(Handle handle, unsigned value) { cudaGraphSetConditional(handle, value); }
__global__ void choose(Handle handle) { cudaGraphSetConditional(handle, counts[0] - 1); }
__global__ void until(Handle handle, int index, int end) { cudaGraphSetConditional(handle, ++counts[index] < end); }
void nothing(void*) {}
cudaStream_t stream;
cudaGraph_t* bodies;
cudaGraphNode_t node;

cudaGraph_t create() { cudaGraph_t graph; cudaGraphCreate(&graph, 0); return graph; }
Handle handle_in(cudaGraph_t graph, unsigned value, unsigned flags = cudaGraphCondAssignDefault) {
  Handle handle;
  cudaGraphConditionalHandleCreate(&handle, graph, value, flags);
  return handle;
}
cudaError_t add(cudaGraph_t graph, Handle handle, int type, unsigned size, const cudaGraphNode_t* after = nullptr) {
  cudaGraphNodeParams given = {cudaGraphNodeTypeConditional};
  given.conditional.handle = handle, given.conditional.type = (cudaGraphConditionalNodeType)type, given.conditional.size = size;
  cudaError_t status = cudaGraphAddNode(&node, graph, after, NO_EDGE_DATA after != nullptr, &given);
  bodies = given.conditional.phGraph_out;
  return status;
}
template <class Work> void into(cudaGraph_t graph, Work work, const cudaGraphNode_t* after = nullptr) {
  cudaStreamBeginCaptureToGraph(stream, graph, after, nullptr, after != nullptr, cudaStreamCaptureModeRelaxed);
  work();
  cudaStreamEndCapture(stream, nullptr);
}
void run(const char* what, cudaGraphExec_t exec) {
  int seen[4] = {};
  cudaMemcpyToSymbol(counts, seen, sizeof seen);
  show(what, cudaGraphLaunch(exec, stream));
  cudaMemcpyFromSymbol(seen, counts, sizeof seen);
  printf("%d %d %d %d\n", seen[0], seen[1], seen[2], seen[3]);
}
cudaGraphExec_t ready(cudaGraph_t graph) { cudaGraphExec_t exec; SHOW(cudaGraphInstantiate(&exec, graph, 0)); return exec; }
void refused(const char* what, cudaGraph_t graph) {
  cudaGraphExec_t exec;
  cudaGraphInstantiateParams given = {};
  show(what, cudaGraphInstantiateWithParams(&exec, graph, &given)); VALUE(given.result_out);
}

int main() {
  enum { IF, WHILE, SWITCH };
  cudaStreamCreate(&stream);
  for (unsigned value : {0, 5}) for (unsigned size : {1, 2}) {
    cudaGraph_t graph = create();
    add(graph, handle_in(graph, value), IF, size);
    for (unsigned i = 0; i < size; i++) into(bodies[i], [&] { count<<<1, 1, 0, stream>>>(i); });
    run("if", ready(graph));
  }

  // A switch in a loop. Its last value has no case.
  cudaGraph_t graph = create(), other;
  Handle again = handle_in(graph, 1), which = handle_in(graph, 0, 0);
  add(graph, again, WHILE, 1);
  cudaGraph_t body = bodies[0];
  into(body, [&] { until<<<1, 1, 0, stream>>>(again, 0, 4); choose<<<1, 32, 0, stream>>>(which); });
  cudaGraphNode_t nodes[2];
  size_t length = 2;
  cudaGraphGetNodes(body, nodes, &length);
  SHOW(add(body, which, SWITCH, 3, nodes + 1));
  for (int i = 0; i < 3; i++) into(bodies[i], [&] { for (int n = 0; n <= i; n++) count<<<1, 1, 0, stream>>>(i + 1); });
  cudaGraphExec_t exec = ready(graph), second;
  run("switch in while", exec); run("again", exec);

  // A default is assigned once in each launch, and not in each turn of a loop.
  graph = create();
  add(graph, again = handle_in(graph, 1), WHILE, 1);
  add(body = bodies[0], which = handle_in(bodies[0], 1), IF, 1);
  into(bodies[0], [&] { count<<<1, 1, 0, stream>>>(1); set<<<1, 1, 0, stream>>>(which, 0); });
  into(body, [&] { until<<<1, 1, 0, stream>>>(again, 0, 3); }, &node);
  exec = ready(graph);
  run("if in while", exec); run("again", exec);

  // A node is added in the middle of a capture, and its body copies and fills memory.
  int *device, *pinned;
  cudaMalloc(&device, 8); cudaMallocHost(&pinned, 8);
  cudaStream_t outer;
  cudaStreamCreate(&outer);
  cudaStreamBeginCapture(outer, cudaStreamCaptureModeGlobal);
  cudaStreamCaptureStatus status;
  const cudaGraphNode_t* frontier;
  cudaStreamGetCaptureInfo(outer, &status, nullptr, &graph);
  set<<<1, 1, 0, outer>>>(which = handle_in(graph, 0, 0), 1);
  cudaStreamGetCaptureInfo(outer, &status, nullptr, &graph, &frontier, NO_EDGE_DATA &length);
  SHOW(add(graph, which, IF, 1, frontier));
  SHOW(cudaStreamUpdateCaptureDependencies(outer, &node, NO_EDGE_DATA 1, cudaStreamSetCaptureDependencies));
  into(bodies[0], [&] { cudaMemsetAsync(device, 3, 8, stream); cudaMemcpyAsync(pinned, device, 8, cudaMemcpyDeviceToHost, stream); });
  count<<<1, 1, 0, outer>>>(3);
  SHOW(cudaStreamEndCapture(outer, &graph));
  run("captured", ready(graph)); VALUE(pinned[1]);

  cudaGraph_t twins[2];
  for (int i = 0; i < 2; i++) {
    twins[i] = create();
    add(twins[i], again = handle_in(twins[i], 1), WHILE, 1);
    into(bodies[0], [&] { until<<<1, 1, 0, stream>>>(again, i, 3 + i); });
  }
  cudaGraphExecUpdateResultInfo info;
  SHOW(cudaGraphExecUpdate(exec = ready(twins[0]), twins[1], &info));
  cudaGraphDestroy(twins[0]);
  run("updated", exec);

  graph = create();
  SHOW(cudaGraphConditionalHandleCreate(&which, graph, 0, 2)); SHOW(cudaGraphConditionalHandleCreate(&which, nullptr, 0, 0));
  which = handle_in(graph, 0);
  refused("an unused handle", graph);
  SHOW(add(graph, which, IF, 0)); SHOW(add(graph, which, IF, 3)); SHOW(add(graph, which, WHILE, 2)); SHOW(add(graph, which, SWITCH, 0));
  SHOW(add(graph, which, 3, 1)); SHOW(add(graph, 0, IF, 1)); SHOW(add(create(), which, IF, 1));
  SHOW(add(graph, which, IF, 1));
  body = bodies[0];
  cudaGraphNode_t conditional = node;
  cudaGraphNodeType type;
  SHOW(add(graph, which, IF, 1)); SHOW(cudaGraphNodeGetType(conditional, &type)); VALUE(type);
  SHOW(cudaGraphClone(&other, graph)); SHOW(cudaGraphClone(&other, body)); SHOW(cudaGraphAddChildGraphNode(&node, create(), nullptr, 0, graph));
  SHOW(cudaGraphInstantiate(&second, body, 0)); SHOW(cudaGraphDestroy(body));
  exec = ready(graph);
  SHOW(cudaGraphInstantiate(&second, graph, 0)); SHOW(cudaGraphNodeSetEnabled(exec, conditional, 0));
  cudaGraphExecDestroy(exec);
  cudaHostNodeParams host = {nothing, nullptr};
  SHOW(cudaGraphAddHostNode(&node, body, nullptr, 0, &host));
  refused("a host node in a body", graph);
  cudaGraphDestroyNode(node);
  SHOW(cudaGraphAddMemcpyNode1D(&node, body, nullptr, 0, &length, device, 8, cudaMemcpyDeviceToHost));
  refused("pageable memory in a body", graph);
  SHOW(cudaGraphDestroyNode(conditional));
}
