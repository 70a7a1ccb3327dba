// Virtual memory management, and a second process to share with.
#pragma once
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

const size_t PAGE = 2 << 20, PAGE_WORDS = PAGE / sizeof(int);

inline int *reserve(size_t pages, int *hint = nullptr) {
  CUdeviceptr address;
  cudaFree(nullptr);
  cuMemAddressReserve(&address, pages * PAGE, 0, (CUdeviceptr)hint, 0);
  return (int *)address;
}

inline CUmemGenericAllocationHandle page_on(int device) {
  CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, device}};
  CUmemGenericAllocationHandle handle;
  cuMemCreate(&handle, PAGE, &where, 0);
  return handle;
}

inline void allow(int *address, int device, CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
  CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device}, flags};
  cuMemSetAccess((CUdeviceptr)address, PAGE, &access, 1);
}

inline void map(int *address, CUmemGenericAllocationHandle handle) {
  cuMemMap((CUdeviceptr)address, PAGE, 0, handle, 0);
  allow(address, 0);
}

// Forks, which must come before any use of CUDA. The two processes then take turns.
struct Partner {
  int in, out;
  bool is_child;

  Partner() {
    int down[2], up[2];
    if (pipe(down) || pipe(up)) exit(1);
    is_child = fork() == 0;
    in = is_child ? down[0] : up[0], out = is_child ? up[1] : down[1];
    close(is_child ? down[1] : up[1]), close(is_child ? up[0] : down[0]);
  }
  ~Partner() {
    if (is_child) exit(0);
    wait(nullptr);
  }
  template <class T> void send(T value) {
    if (write(out, &value, sizeof value) != sizeof value) exit(1);
  }
  template <class T> T receive() {
    T value;
    if (read(in, &value, sizeof value) != sizeof value) exit(1);
    return value;
  }
  void share(int *data) {
    cudaIpcMemHandle_t handle;
    cudaIpcGetMemHandle(&handle, data), send(handle);
  }
  int *open() {
    int *data;
    cudaIpcOpenMemHandle((void **)&data, receive<cudaIpcMemHandle_t>(), cudaIpcMemLazyEnablePeerAccess);
    return data;
  }
};
