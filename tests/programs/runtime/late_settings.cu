// Settings changed after kernels have run, odd requests, and life after a fault.
#include "show.h"

__managed__ int tally = 4;
__global__ void take(int bytes) { void* p = malloc(bytes); tally += p != nullptr; free(p); }
__global__ void speak() { printf("from the device\n"); }
__global__ void stray(int* p) { printf("before the fault\n"); *p = 1; }

int main() {
  size_t value;
  SHOW(cudaDeviceGetLimit(&value, cudaLimit(40)));
  SHOW(cudaDeviceSetLimit(cudaLimit(40), 1));
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
  take<<<1, 1>>>(20 << 20); speak<<<1, 1>>>(); cudaDeviceSynchronize(); VALUE(tally);
  SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 128 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  SHOW(cudaSetDeviceFlags(cudaDeviceScheduleYield));
  SHOW(cudaDeviceSetSharedMemConfig(cudaSharedMemBankSizeEightByte));
  cudaSharedMemConfig banks;
  cudaDeviceGetSharedMemConfig(&banks); VALUE(banks);
  char address[32];
  int device = -1;
  SHOW(cudaDeviceGetPCIBusId(address, 32, 0)); SHOW(cudaDeviceGetByPCIBusId(&device, address)); VALUE(device);
  SHOW(cudaDeviceGetP2PAttribute(&device, cudaDevP2PAttrAccessSupported, 0, 0));

  cudaStream_t stream;
  cudaEvent_t event;
  cudaStreamCreate(&stream); cudaEventCreate(&event); cudaEventRecord(event, stream);
  SHOW(cudaStreamWaitEvent(stream, event, cudaEventWaitExternal));
  cudaStreamAttrValue attribute = {};
  SHOW(cudaStreamGetAttribute(stream, cudaStreamAttributeSynchronizationPolicy, &attribute)); VALUE(attribute.syncPolicy);
  SHOW(cudaStreamGetAttribute(stream, cudaLaunchAttributeCooperative, &attribute));
  int* p;
  cudaMalloc(&p, 1024);
  attribute.accessPolicyWindow = {p, 1024, 0.5f, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
  SHOW(cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &attribute));
  SHOW(cudaCtxResetPersistingL2Cache());
  cudaMemPoolProps properties = {cudaMemAllocationTypePinned};
  cudaMemPool_t pool;
  properties.location.type = cudaMemLocationTypeDevice; properties.maxSize = 64 << 20;
  cudaMemPoolCreate(&pool, &properties);
  SHOW(cudaMallocFromPoolAsync(&p, 65 << 20, pool, stream));
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&p, 1000, stream);
  cudaPointerAttributes attributes;
  cudaFreeAsync(p, stream); cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&exec, graph); cudaGraphLaunch(exec, stream); cudaDeviceSynchronize();
  for (int which = 0; which < 4; which++) { cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttributeType(which), &value); VALUE(value); }
  cudaDeviceGraphMemTrim(0);
  for (int which = 0; which < 4; which++) { cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttributeType(which), &value); VALUE(value); }

  stray<<<1, 1, 0, stream>>>((int*)64);
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaGetLastError());
  SHOW(cudaMemGetInfo(&value, &value));
  SHOW(cudaDeviceGetLimit(&value, cudaLimitStackSize));
  SHOW(cudaPointerGetAttributes(&attributes, &device));
  SHOW(cudaDeviceReset());
  SHOW(cudaMalloc(&p, 4));
}
