// Child launches and conditional nodes whose accesses are all ordered.
// flags: -rdc=true
#include "../common.h"

struct Step { char scale; double offset; short shift; };
static __global__ void apply(float *data, Step step, float bias) { data[threadIdx.x] = data[threadIdx.x] * step.scale + step.offset + bias; }
__global__ void release(float *from, float *to) { *to = from[0] + from[3]; cudaFree(from); }
__global__ void raise(int *flag) { *flag = 1; }

__global__ void streams(float *data, int *flag, float factor) {
  data[threadIdx.x] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x != 40) return;
  cudaStream_t first, second;
  cudaEvent_t done;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
  float *scratch;
  if (cudaMalloc(&scratch, 16) != cudaSuccess) return;
  apply<<<1, 64, 0, first>>>(data, Step{3, 2.0, -1}, data[7] * factor + 0.1f);
  cudaEventRecord(done, first);
  cudaStreamWaitEvent(second, done, 0);
  cudaMemcpyAsync(scratch, data, 16, cudaMemcpyDeviceToDevice, second);
  raise<<<1, 1, 0, cudaStreamFireAndForget>>>(flag);
  *flag = 1;
  raise<<<1, 4096>>>(flag);
  if (cudaGetLastError() != cudaSuccess) release<<<1, 1, 0, cudaStreamTailLaunch>>>(scratch, data);
}

__global__ void sort(int *keys, int count) {
  int pivot = keys[count - 1], low = 0;
  for (int i = 0; i < count; i++) {
    int key = keys[i];
    if (key > pivot || i == count - 1) keys[i] = keys[low], keys[low++] = key;
  }
  if (low > 2) sort<<<1, 1, 0, cudaStreamFireAndForget>>>(keys, low - 1);
  if (count - low > 1) sort<<<1, 1, 0, cudaStreamPerThread>>>(keys + low, count - low);
}

// The block that ends last launches the next round, and the last round decides whether the graph's loop goes on.
__device__ unsigned finished;
template <int BLOCKS> __global__ void halve(int *sums, int count, cudaGraphConditionalHandle again) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count / 2) sums[i] += sums[i + count / 2];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && atomicInc(&finished, BLOCKS - 1) == BLOCKS - 1) {
    __threadfence();
    if (count > 2) halve<BLOCKS><<<BLOCKS, 4>>>(sums, count / 2, again);
    else cudaGraphSetConditional(again, sums[0] < 400);
  }
}

int main() {
  int *keys = counting<int>(16), total;
  streams<<<1, 64>>>(unwritten<float>(64), zeros<int>(1), 0.3f);
  sort<<<1, 1>>>(keys, 16);

  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault);
  loop.conditional.type = cudaGraphCondTypeWhile, loop.conditional.size = 1;
  cudaGraphNode_t node;
  cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
  halve<2><<<2, 4, 0, stream>>>(keys, 16, loop.conditional.handle);
  cudaStreamEndCapture(stream, nullptr);
  cudaGraphExec_t exec;
  cudaGraphInstantiate(&exec, graph, 0);
  cudaGraphLaunch(exec, stream);
  cudaMemcpy(&total, keys, sizeof total, cudaMemcpyDeviceToHost);
  return total < 400;
}
