// flags: -lcuda
// Starting the driver, the stack of contexts, and sharing them with the runtime.
#include "show.h"

int main() {
  int value, active;
  unsigned flags;
  CUcontext primary, own, current;
  CUdeviceptr p;
  CUstream stream;
  const char* text;
  SHOW(cuDeviceGetCount(&value));
  SHOW(cuDriverGetVersion(&value));
  SHOW(cuInit(1));
  SHOW(cuInit(0));
  SHOW(cuDeviceGet(&value, 1));
  SHOW(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0)); VALUE(value);
  SHOW(cuDeviceGetAttribute(&value, CUdevice_attribute(999), 0));
  SHOW(cuCtxGetCurrent(&current)); VALUE(current == nullptr);
  SHOW(cuCtxGetDevice(&value));
  SHOW(cuCtxSynchronize());
  SHOW(cuMemAlloc(&p, 4));
  SHOW(cuStreamCreate(&stream, 0));
  SHOW(cuCtxPopCurrent(&current));
  SHOW(cuDevicePrimaryCtxRelease(0));
  SHOW(cuDevicePrimaryCtxGetState(0, &flags, &active)); VALUE(flags); VALUE(active);
  SHOW(cuDevicePrimaryCtxRetain(&primary, 0));
  cuDevicePrimaryCtxGetState(0, &flags, &active); VALUE(active);
  cuCtxGetCurrent(&current); VALUE(current == nullptr);
  SHOW(cuCtxPushCurrent(primary));
  SHOW(cuCtxGetApiVersion(primary, &flags)); VALUE(flags);
  SHOW(cuCtxCreate(&own, nullptr, 0, 0)); cuCtxGetCurrent(&current); VALUE(current == own);
  SHOW(cuStreamCreate(&stream, 0)); cuStreamGetCtx(stream, &current); VALUE(current == own);
  SHOW(cuCtxDestroy(own)); cuCtxGetCurrent(&current); VALUE(current == primary);
  SHOW(cuCtxSetCurrent(nullptr)); cuCtxGetCurrent(&current); VALUE(current == nullptr);

  int* shared;
  cudaStream_t theirs;
  cudaMalloc(&shared, 4); cudaStreamCreate(&theirs);
  cuCtxGetCurrent(&current); VALUE(current == primary);
  SHOW(cuMemsetD32Async(CUdeviceptr(shared), 77, 1, theirs));
  cudaMemcpy(&value, shared, 4, cudaMemcpyDeviceToHost); VALUE(value);
  SHOW(cuMemFree(CUdeviceptr(shared) + 1)); VALUE(cudaGetLastError());

  void* found;
  CUdriverProcAddressQueryResult status;
  SHOW(cuGetProcAddress("cuDeviceGetCount", &found, 12000, 0, &status)); VALUE(status);
  SHOW(((CUresult(*)(int*))found)(&value)); VALUE(value);
  SHOW(cuGetProcAddress("cuCtxCreate", &found, 11000, 0, &status));
  SHOW(((CUresult(*)(CUcontext*, unsigned, CUdevice))found)(&own, 0, 0));
  SHOW(cuGetProcAddress("cuNothing", &found, 12000, 0, &status)); VALUE(status); VALUE(found == nullptr);
  VALUE(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &found, 12000, 0, nullptr));
  ((CUresult(*)(CUcontext*))found)(&current); VALUE(current == own);
  SHOW(cuGetErrorString(CUresult(12345), &text)); VALUE(text == nullptr);
  cuGetErrorString(CUDA_ERROR_INVALID_CONTEXT, &text); printf("%s\n", text);
}
