// Work that nothing orders with another stream, with the launch before it, or with the host.
#include "../common.h"

__constant__ int factor;
__global__ void scale(int *data) { data[threadIdx.x] = factor; }  //~ stream-race
__global__ void number(int *data) { data[threadIdx.x] = threadIdx.x; }
__global__ void count(int *total) { atomicAdd(total, 1); }
__global__ void fetch(cudaTextureObject_t texture, int *out) { out[threadIdx.x] = tex1Dfetch<int>(texture, threadIdx.x); }  //~ stream-race
__global__ void waits_late(const int *in, int *out) {
  int value = in[threadIdx.x];  //~ stream-race
  cudaGridDependencySynchronize();
  out[threadIdx.x] = value;
}

void upload_from_local(int *to, cudaStream_t stream) {
  int local[32] = {};
  cudaMemcpyAsync(to, local, sizeof local, cudaMemcpyHostToDevice, stream);  //~ use-after-free
}

int main() {
  int *data = zeros<int>(32), *out = zeros<int>(32), *pooled, *total, two = 2;
  cudaMallocManaged(&total, 2 * sizeof(int));
  total[1] = 0;
  cudaStream_t side;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cudaDeviceSynchronize();

  cudaMemcpyToSymbol(factor, &two, sizeof two);
  scale<<<1, 32, 0, side>>>(data);
  cudaDeviceSynchronize();

  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {data, cudaCreateChannelDesc<int>(), 32 * sizeof(int)};
  cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
  number<<<1, 32>>>(data);
  drain(side);
  fetch<<<1, 32, 0, side>>>(texture, out);
  cudaDeviceSynchronize();

  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {1, 32, 0, side, &overlap, 1};
  number<<<1, 32, 0, side>>>(data);
  cudaLaunchKernelEx(&config, waits_late, data, out);
  cudaDeviceSynchronize();

  cudaMallocAsync(&pooled, 32 * sizeof(int), side);
  number<<<1, 32, 0, side>>>(pooled);
  cudaFree(pooled);  //~ stream-race
  cudaDeviceSynchronize();

  count<<<1, 32>>>(total + 1);
  drain(side);
  total[0] = 1;
  printf("%d\n", total[1]);  //~ stream-race
  cudaDeviceSynchronize();

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal);
  upload_from_local(data, side);
  cudaStreamEndCapture(side, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, side);
  cudaDeviceSynchronize();
}
