// flags: -lcuda
// What orders the work of a whole context, the values that a stream writes, and the driver's older and rarer calls.
#include "show.h"

__global__ void add(unsigned long long* to, int term) { *to = *to * 10 + term; }

int main() {
  CUcontext context = start();
  CUdeviceptr device;
  CUstream first, second;
  CUevent event;
  unsigned long long values[2];
  cuMemAlloc(&device, 16); cuEventCreate(&event, 0);
  cuStreamCreate(&first, CU_STREAM_NON_BLOCKING); cuStreamCreate(&second, CU_STREAM_NON_BLOCKING);
  SHOW(cuStreamWriteValue64(first, device, 0x123456789aull, 0));
  SHOW(cuStreamWriteValue64(first, device + 8, 7, 0));
  SHOW(cuStreamWriteValue64(first, device + 4, 1, 0));
  add<<<1, 1, 0, first>>>((unsigned long long*)device, 1);
  SHOW(cuCtxRecordEvent(context, event));
  SHOW(cuStreamWaitEvent(second, event, 0));
  add<<<1, 1, 0, second>>>((unsigned long long*)device, 2);
  SHOW(cuEventRecord(event, second));
  SHOW(cuCtxWaitEvent(context, event));
  add<<<1, 1, 0, first>>>((unsigned long long*)device, 3);
  SHOW(cuCtxSynchronize());
  cuMemcpyDtoH(values, device, 16); VALUE(values[0]); VALUE(values[1]);

  unsigned on = 1;
  SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, device));
  SHOW(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_IS_MANAGED, device));
  SHOW(cuCtxEnablePeerAccess(context, 0)); SHOW(cuCtxDisablePeerAccess(context));
  size_t longest;
  SHOW(cuDeviceGetTexture1DLinearMaxWidth(&longest, CU_AD_FORMAT_FLOAT, 4, 0)); VALUE(longest);

  CUDA_MEMCPY3D_PEER box = {};
  box.srcMemoryType = box.dstMemoryType = CU_MEMORYTYPE_DEVICE; box.srcContext = box.dstContext = context;
  box.srcDevice = device + 8; box.dstDevice = device; box.WidthInBytes = box.srcPitch = box.dstPitch = 8;
  box.Height = box.Depth = box.srcHeight = box.dstHeight = 1;
  SHOW(cuMemcpy3DPeer(&box));
  cuMemcpyDtoH(values, device, 16); VALUE(values[0]);
}
