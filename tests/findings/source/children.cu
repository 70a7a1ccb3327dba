// Defects of dynamic parallelism, and of conditional graph nodes.
// flags: -rdc=true
// runs: races arguments fault conditions
#include "../common.h"

__global__ void fill(int *data, int value) { data[threadIdx.x] = value; }  //~ stream-race
__global__ void sum(const int *data, int *total) { atomicAdd(total, data[threadIdx.x]); }  //~ stream-race
__global__ void relay(int *data) { fill<<<1, 4>>>(data, 3); }

__global__ void reads_result(int *data) {
  relay<<<1, 1>>>(data);
  data[8] = data[1];  //~ stream-race
}
__global__ void lacks_barrier(int *data, int *total) {
  data[threadIdx.x] = threadIdx.x;  //~ stream-race
  if (threadIdx.x == 0) sum<<<1, 64>>>(data, total);
}
__global__ void unordered(int *data) {
  fill<<<1, 4>>>(data, blockIdx.x + 1);  //~ stream-race
}
__global__ void outlives_the_call(int *data) { fill<<<1, 4, 0, cudaStreamTailLaunch>>>(data, 5); }

__global__ void ignore(int *, int *) {}
__global__ void passes_shared(int *data, cudaStream_t from_host) {
  __shared__ int tile[4];
  ignore<<<1, 1>>>(data, tile);  //~ local-pointer-to-child
  ignore<<<1, 2048>>>(data, data);  //~ launch-failure
  cudaMemsetAsync(data, 0, 4, from_host);  //~ api-error
}
__global__ void floods() { ignore<<<1, 1>>>(nullptr, nullptr); }  //~ launch-failure

__global__ void overrun(int *data) { data[threadIdx.x] = 1; }
__global__ void too_wide(int *data) { overrun<<<1, 65>>>(data); }  //~ out-of-bounds

__global__ void disagree(cudaGraphConditionalHandle handle) {
  cudaGraphSetConditional(handle, threadIdx.x < 32);  //~ global-race
}

void conditions() {
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  cudaGraphConditionalHandle contested, unset;
  cudaGraphConditionalHandleCreate(&contested, graph);
  cudaGraphConditionalHandleCreate(&unset, graph);
  void *arguments[] = {&contested};
  cudaGraphNodeParams kernel = {cudaGraphNodeTypeKernel}, test = {cudaGraphNodeTypeConditional};
  kernel.kernel = {(void *)disagree, dim3(1), dim3(64), 0, arguments, nullptr};
  cudaGraphNode_t first, second, third;
  cudaGraphAddNode(&first, graph, nullptr, nullptr, 0, &kernel);
  test.conditional = {contested, cudaGraphCondTypeIf, 1};
  cudaGraphAddNode(&second, graph, &first, nullptr, 1, &test);
  test.conditional = {unset, cudaGraphCondTypeIf, 1};
  cudaGraphAddNode(&third, graph, &second, nullptr, 1, &test);  //~ uninitialized-global
  cudaGraphExec_t exec;
  cudaGraphInstantiate(&exec, graph, 0);
  cudaGraphLaunch(exec, 0);
}

int main(int argc, char **argv) {
  int *data = zeros<int>(64), *total = zeros<int>(1), *managed;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  RUN("races") {
    reads_result<<<1, 1>>>(data);
    lacks_barrier<<<1, 64>>>(data, total);
    unordered<<<2, 1>>>(data);
    cudaMallocManaged(&managed, 16);
    cudaDeviceSynchronize();
    outlives_the_call<<<1, 1, 0, stream>>>(managed);
    drain(stream);
    managed[2] = 1;  //~ stream-race
  }
  RUN("arguments") {
    passes_shared<<<1, 1>>>(data, stream);
    cudaDeviceSynchronize();
    cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 40);
    floods<<<1, 41>>>();
  }
  RUN("fault") too_wide<<<1, 1>>>(data);
  RUN("conditions") conditions();
  cudaDeviceSynchronize();
}
