// note: launch-failure
// Calls that fail, after which the program does the work in another way.
#include "../common.h"

__global__ void __launch_bounds__(256) fill(int *out, int threads) { out[threadIdx.x] = threads; }
__global__ void tiled(int *out) { out[threadIdx.x] = 1; }
__global__ void plain(int *out) { out[threadIdx.x] = 1; }

int main() {
  int *out = zeros<int>(1024), *unused = zeros<int>(32), *large, host[32] = {};
  for (int threads = 1024;; threads /= 2) {
    fill<<<1, threads>>>(out, threads);
    if (cudaGetLastError() == cudaSuccess) break;
  }
  void *arguments[] = {&out};
  for (int threads = 2048; cudaError_t error = cudaLaunchKernel((void *)plain, 1, threads, arguments); threads /= 2)
    puts(cudaGetErrorName(error));
  tiled<<<1, 32, 1 << 20>>>(out);
  if (cudaGetLastError() != cudaSuccess) plain<<<1, 32>>>(out);
  tiled<<<1, 32, 1 << 20>>>(unused);
  if (cudaGetLastError() != cudaSuccess) host[0] = 1;

  for (int threads = 1024; threads <= 2048; threads *= 2) {
    tiled<<<1, threads>>>(out);
    if (cudaError_t error = cudaGetLastError()) puts(cudaGetErrorName(error));
  }

  if (cudaMalloc(&large, 1ull << 44) != cudaSuccess) large = nullptr;
  if (cudaMemcpy(out, host, 4, cudaMemcpyDeviceToDevice) != cudaSuccess) cudaMemcpy(out, host, 4, cudaMemcpyDefault);
  if (cudaMemset(host, 0, 4) != cudaSuccess) { cudaGetLastError(); host[0] = 0; }

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaStreamCreate(&stream);
  auto step = [&] { plain<<<1, 32, 0, stream>>>(out); cudaStreamSynchronize(stream); };
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  step();
  if (cudaStreamEndCapture(stream, &graph) != cudaSuccess) step();
  cudaMemcpy(host, out, 4, cudaMemcpyDeviceToHost);
  cudaFree(out); cudaFree(unused);
}
