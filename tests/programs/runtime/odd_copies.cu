// Copies whose pitch does not matter, positions beside an array, batches, and copies in a graph.
#include <cstring>
#include "show.h"

const cudaMemcpyKind H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost;
unsigned char host[2048], back[2048], *device;

void digest() {
  unsigned hash = 0;
  for (unsigned char byte : back) hash = hash * 31 + byte;
  printf("digest %08x\n", hash);
  memset(back, 0, sizeof back);
}
void fetch() { cudaDeviceSynchronize(); cudaMemcpy(back, device, 2048, D2H); digest(); cudaMemset(device, 0, 2048); }
cudaError_t box(size_t pitch, size_t rows, cudaPos at, cudaExtent extent) {
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(host, pitch, pitch, rows); copy.srcPos = at;
  copy.dstPtr = make_cudaPitchedPtr(device, 64, 64, 8); copy.extent = extent; copy.kind = H2D;
  return cudaMemcpy3D(&copy);
}

int main() {
  for (int i = 0; i < 2048; i++) host[i] = i * 5 + i / 256;
  cudaMalloc(&device, 2048); cudaMemset(device, 0, 2048);
  SHOW(cudaMemcpy2D(device, 0, host, 0, 16, 1, H2D)); fetch();
  SHOW(cudaMemcpy2D(device, 16, host, 0, 16, 1, H2D)); fetch();
  SHOW(cudaMemcpy2D(device, 16, host, 0, 16, 2, H2D)); fetch();
  SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 0, H2D));
  SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 1, H2D));
  SHOW(box(0, 0, {0, 0, 0}, {16, 1, 1})); fetch();
  SHOW(box(8, 1, {0, 0, 0}, {16, 1, 1})); fetch();
  SHOW(box(16, 1, {4, 0, 0}, {16, 1, 1})); fetch();
  SHOW(box(16, 0, {0, 0, 0}, {16, 3, 1})); fetch();
  SHOW(box(16, 2, {0, 0, 0}, {16, 3, 1})); fetch();
  SHOW(box(16, 3, {0, 2, 0}, {16, 3, 1})); fetch();
  SHOW(box(16, 4, {0, 0, 2}, {16, 3, 1})); fetch();
  SHOW(box(16, 2, {0, 0, 2}, {16, 3, 1})); fetch();

  cudaArray_t array, level;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaMalloc3DArray(&array, &format, make_cudaExtent(4, 3, 2), cudaArrayLayered);
  cudaMemcpy3DParms up = {}, down = {};
  up.srcPtr = make_cudaPitchedPtr(host, 64, 16, 5); up.srcPos = make_cudaPos(4, 1, 1);
  up.dstArray = down.srcArray = array; up.extent = down.extent = make_cudaExtent(4, 3, 2); up.kind = H2D;
  down.dstPtr = make_cudaPitchedPtr(back, 16, 4, 3); down.kind = cudaMemcpyDefault;
  SHOW(cudaMemcpy3D(&up)); SHOW(cudaMemcpy3D(&down)); digest();
  down.kind = H2D; SHOW(cudaMemcpy3D(&down));
  up.kind = cudaMemcpyHostToHost; SHOW(cudaMemcpy3D(&up));
  cudaMipmappedArray_t pyramid;
  cudaMallocMipmappedArray(&pyramid, &format, make_cudaExtent(8, 8, 0), 2); cudaGetMipmappedArrayLevel(&level, pyramid, 1);
  SHOW(cudaMemcpy2DToArray(level, 0, 0, host, 16, 16, 4, H2D));
  SHOW(cudaMemcpy2DToArray(level, 0, 0, host, 0, 16, 1, H2D));
  SHOW(cudaMemcpy2DToArray(level, 2, 0, host, 16, 4, 1, H2D));

  cudaStream_t stream;
  cudaStreamCreate(&stream);
#if CUDART_VERSION >= 13000
  void *to[] = {device + 100, device + 7}, *from[] = {host, host + 900};
  size_t sizes[] = {50, 20}, first = 0;
  cudaMemcpyAttributes hints = {cudaMemcpySrcAccessOrderStream};
  SHOW(cudaMemcpyBatchAsync(to, from, sizes, 2, &hints, &first, 1, stream)); fetch();
  cudaMemcpy3DBatchOp op = {};
  op.src.type = op.dst.type = cudaMemcpyOperandTypePointer; op.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  op.src.op.ptr = {host, 20, 4}; op.dst.op.ptr = {device, 0, 0}; op.extent = make_cudaExtent(9, 3, 2);
  SHOW(cudaMemcpy3DBatchAsync(1, &op, 0, stream)); fetch();
#endif
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  SHOW(cudaMemset2DAsync(device, 32, 7, 5, 9, stream));
  SHOW(cudaMemcpy2DAsync(device + 2, 100, host, 11, 7, 4, H2D, stream));
  SHOW(cudaMemcpyAsync(device, host, 0, H2D, stream));
  SHOW(cudaMemsetAsync(device, 0, 0, stream));
  cudaStreamEndCapture(stream, &graph);
  size_t nodes;
  cudaGraphGetNodes(graph, nullptr, &nodes); VALUE(nodes);
  cudaGraphInstantiate(&exec, graph); host[0] = 99; cudaGraphLaunch(exec, stream); fetch();
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  SHOW(cudaGraphLaunch(exec, stream));
  SHOW(cudaStreamEndCapture(stream, &graph));
}
