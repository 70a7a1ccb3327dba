// flags: -lcuda
// Memory and events that two processes share.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "show.h"

static void show(const char* what, cudaError_t status) { printf("%s: %s\n", what, cudaGetErrorName(status)); }

__global__ void scale(int* data, int by) { data[threadIdx.x] = data[threadIdx.x] * by + threadIdx.x; }

struct Message {
  cudaIpcMemHandle_t memory, inner, freed;
  cudaIpcEventHandle_t event;
  cudaMemPoolPtrExportData pooled;
};

const size_t PAGE = 2 << 20;
static int line;

// Sends or receives the message with two file descriptors.
static void pass(Message* message, int* descriptors, bool sends) {
  fflush(stdout);
  alignas(cmsghdr) char control[CMSG_SPACE(8)] = {};
  iovec bytes = {message, sizeof *message};
  msghdr all = {nullptr, 0, &bytes, 1, control, sizeof control, 0};
  cmsghdr* rights = CMSG_FIRSTHDR(&all);
  rights->cmsg_len = CMSG_LEN(8), rights->cmsg_level = SOL_SOCKET, rights->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(rights), descriptors, 8);
  if ((sends ? sendmsg(line, &all, 0) : recvmsg(line, &all, 0)) != sizeof *message) _exit(1);
  memcpy(descriptors, CMSG_DATA(rights), 8);
}

static int* mapped(CUmemGenericAllocationHandle handle) {
  CUdeviceptr address;
  CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  cuMemAddressReserve(&address, PAGE, 0, 0, 0), cuMemMap(address, PAGE, 0, handle, 0);
  SHOW(cuMemSetAccess(address, PAGE, &access, 1));
  return (int*)address;
}

static int last_of(const int* data) {
  int word = -1;
  cudaMemcpy(&word, data + 31, 4, cudaMemcpyDeviceToHost);
  return word;
}

static void child() {
  Message message;
  int descriptors[2] = {}, *data, *again, *pooled;
  pass(&message, descriptors, false);
  cudaEvent_t event;
  SHOW(cudaIpcOpenMemHandle((void**)&data, cudaIpcMemHandle_t{}, cudaIpcMemLazyEnablePeerAccess));
  SHOW(cudaIpcOpenMemHandle((void**)&data, message.freed, cudaIpcMemLazyEnablePeerAccess));
  SHOW(cudaIpcOpenMemHandle((void**)&data, message.memory, 2));
  SHOW(cudaIpcOpenMemHandle((void**)&data, message.memory, 0));
  SHOW(cudaIpcOpenMemHandle((void**)&data, message.memory, cudaIpcMemLazyEnablePeerAccess));
  SHOW(cudaIpcOpenMemHandle((void**)&again, message.inner, cudaIpcMemLazyEnablePeerAccess)), VALUE(again - data);
  SHOW(cudaIpcOpenEventHandle(&event, cudaIpcEventHandle_t{}));
  SHOW(cudaIpcOpenEventHandle(&event, message.event));
  cudaPointerAttributes attributes;
  SHOW(cudaPointerGetAttributes(&attributes, data)), VALUE(attributes.type), VALUE(attributes.device);
  SHOW(cudaIpcGetMemHandle(&message.inner, data));
  SHOW(cudaStreamWaitEvent(0, event));
  SHOW(cudaIpcCloseMemHandle(again));
  scale<<<1, 32>>>(data, 3);

  CUmemGenericAllocationHandle physical;
  SHOW(cuMemImportFromShareableHandle(&physical, (void*)(size_t)line, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  SHOW(cuMemImportFromShareableHandle(&physical, (void*)(size_t)descriptors[0], CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  scale<<<1, 32>>>(mapped(physical), 5);

  cudaMemPool_t pool;
  SHOW(cudaMemPoolImportFromShareableHandle(&pool, (void*)(size_t)descriptors[1], cudaMemHandleTypePosixFileDescriptor, 0));
  SHOW(cudaMallocFromPoolAsync(&again, 4, pool, 0));
  SHOW(cudaMemPoolImportPointer((void**)&pooled, pool, &message.pooled));
  scale<<<1, 32>>>(pooled, 7);
  SHOW(cudaFreeAsync(pooled, 0));
  SHOW(cudaEventRecord(event));
  pass(&message, descriptors, true);
  pass(&message, descriptors, false);
  SHOW(cudaIpcCloseMemHandle(data));
  SHOW(cudaIpcCloseMemHandle(data));
  SHOW(cudaEventDestroy(event));
}

int main() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends)) return 1;
  const bool is_child = fork() == 0;
  line = ends[is_child], close(ends[!is_child]);
  if (is_child) return child(), 0;

  Message message;
  int descriptors[2], *data, *other, *pooled;
  cudaMalloc(&data, PAGE);
  SHOW(cudaIpcGetMemHandle(&message.memory, descriptors));
  cudaMallocManaged(&other, 4);
  SHOW(cudaIpcGetMemHandle(&message.memory, other));
  cudaMallocHost(&other, 4);
  SHOW(cudaIpcGetMemHandle(&message.memory, other));
  cudaMalloc(&other, PAGE);
  SHOW(cudaIpcGetMemHandle(&message.freed, other));
  cudaFree(other);
  SHOW(cudaIpcGetMemHandle(&message.memory, data));
  SHOW(cudaIpcGetMemHandle(&message.inner, data + 256));
  SHOW(cudaIpcOpenMemHandle((void**)&other, message.memory, cudaIpcMemLazyEnablePeerAccess));
  SHOW(cudaIpcCloseMemHandle(data));
  cudaEvent_t event, own;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  SHOW(cudaIpcGetEventHandle(&message.event, event));
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming | cudaEventInterprocess);
  SHOW(cudaIpcGetEventHandle(&message.event, event));
  SHOW(cudaIpcOpenEventHandle(&own, message.event));

  CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle physical;
  SHOW(cuMemCreate(&physical, PAGE, &where, 0));
  SHOW(cuMemExportToShareableHandle(descriptors, physical, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  int* pages = mapped(physical);
  SHOW(cuMemRelease(physical));

  cudaMemPool_t pool;
  cudaDeviceGetDefaultMemPool(&pool, 0);
  SHOW(cudaMemPoolExportToShareableHandle(descriptors + 1, pool, cudaMemHandleTypePosixFileDescriptor, 0));
  cudaMallocAsync(&other, 4, 0);
  SHOW(cudaMemPoolExportPointer(&message.pooled, other));
  cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypePosixFileDescriptor, {cudaMemLocationTypeDevice, 0}};
  SHOW(cudaMemPoolCreate(&pool, &properties));
  SHOW(cudaMemPoolExportToShareableHandle(descriptors + 1, pool, cudaMemHandleTypePosixFileDescriptor, 0));
  SHOW(cudaMallocFromPoolAsync(&pooled, 128, pool, 0));
  SHOW(cudaIpcGetMemHandle(&message.inner, pooled));
  cudaIpcGetMemHandle(&message.inner, data + 256);
  SHOW(cudaMemPoolExportPointer(&message.pooled, pooled));

  for (int* each : {data, pages, pooled}) cudaMemsetAsync(each, 0, 128), scale<<<1, 32>>>(each, 2);
  SHOW(cudaEventRecord(event));
  pass(&message, descriptors, true);
  pass(&message, descriptors, false);
  SHOW(cudaEventSynchronize(event));
  SHOW(cudaEventQuery(event));
  VALUE(last_of(data)), VALUE(last_of(pages)), VALUE(last_of(pooled));
  pass(&message, descriptors, true);
  int status;
  wait(&status), VALUE(status);
  SHOW(cudaFree(data));
}
