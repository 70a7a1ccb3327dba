// A driver for `check --gpu` whose every kernel stores $RESULT through its second parameter, or fails if that is unset.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SUCCEEDS(name) int name(void) { return 0; }
SUCCEEDS(cuInit) SUCCEEDS(cuDevicePrimaryCtxRetain) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuCtxGetLimit)
SUCCEEDS(cuCtxSetLimit) SUCCEEDS(cuModuleLoadData) SUCCEEDS(cuModuleUnload) SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuMemCreate) SUCCEEDS(cuMemRelease) SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemAddressFree) SUCCEEDS(cuStreamQuery)

int cuDeviceGetName(char *name) { return strcpy(name, "mock GPU"), 0; }
int cuDeviceGetAttribute(int *value, int attribute) { return *value = attribute == 75 ? 9 : 0, 0; }
int cuGetErrorName(int error, const char **name) { return *name = "CUDA_ERROR_ILLEGAL_ADDRESS", 0; }
int cuMemGetAllocationGranularity(size_t *grain) { return *grain = 2 << 20, 0; }
int cuMemAddressReserve(void **given, size_t size, size_t alignment, void *wanted) { return *given = wanted, 0; }
int cuMemMap(void *at, size_t size) {
  return mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != at;
}
int cuMemUnmap(void *at, size_t size) { return munmap(at, size); }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuCtxSynchronize(void) { return getenv("RESULT") ? 0 : 700; }

int cuLaunchKernelEx(void *configuration, void *function, int ***parameters) {
  fputs("the mock GPU runs a kernel\n", stderr);
  if (getenv("RESULT")) **parameters[1] = atoi(getenv("RESULT"));
  return 0;
}
