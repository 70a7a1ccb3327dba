// devices: 3
// flags: -lcuda
// Right uses of several GPUs, of mappings, of values that streams wait for, and of another process's memory. No GPU has
// recorded these answers, which are those of CUDA's documents.
#include <cassert>
#include <thread>

#include "../mapping.h"

__device__ int counter = 5;
__constant__ int factor;
__managed__ int shared_by_all = 7;

__global__ void fill(int *data, int first) { data[threadIdx.x] = first + threadIdx.x; }
__global__ void add(int *to, const int *from) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void bump() { counter *= factor, shared_by_all++; }
__global__ void raise(int *data, int *flag) { *data = 9, __threadfence_system(), atomicAdd(flag, 1); }
__global__ void meet(int *words, int own) {
  atomicAdd_system(words, 1), words[1 + own] = own + 1, __threadfence_system();
  volatile int *flags = words + 3;
  flags[own] = 1;
  if (own) return;
  while (!flags[1]) {}
  __threadfence_system(), words[5] = words[2];
}

int at(const int *address) {
  int value;
  assert(!cudaMemcpy(&value, address, sizeof value, cudaMemcpyDefault));
  return value;
}

// The call fails so, and the program has seen that.
#define FAILS(error, ...) assert((__VA_ARGS__) == error && cudaGetLastError() == error)

void processes() {
  Partner other;
  cudaEvent_t done;
  cudaIpcEventHandle_t handle;
  if (other.is_child) {
    // Its device 0 is the parent's device 2.
    setenv("CUDA_VISIBLE_DEVICES", "2,0", 1);
    int count, *theirs = other.open();
    cudaPointerAttributes attributes;
    assert(!cudaGetDeviceCount(&count) && count == 2);
    assert(!cudaPointerGetAttributes(&attributes, theirs) && attributes.device == 1);
    cudaIpcOpenEventHandle(&done, other.receive<cudaIpcEventHandle_t>());
    cudaStreamWaitEvent(0, done);
    add<<<1, 32>>>(theirs, theirs);
    cuStreamWriteValue32(0, (CUdeviceptr)(theirs + 32), 1, 0);
    other.send(cudaIpcCloseMemHandle(theirs));
    return;
  }
  int *data = zeros<int>(33);
  cudaEventCreate(&done, cudaEventDisableTiming | cudaEventInterprocess);
  fill<<<1, 32>>>(data, 1);
  cudaEventRecord(done), cudaIpcGetEventHandle(&handle, done);
  other.share(data), other.send(handle);
  cuStreamWaitValue32(0, (CUdeviceptr)(data + 32), 1, CU_STREAM_WAIT_VALUE_EQ);
  assert(at(data + 31) == 64 && !other.receive<cudaError_t>());
}

void variables() {
  for (int device = 0; device < 3; device++) {
    const int own = device + 2;
    cudaSetDevice(device), cudaMemcpyToSymbol(factor, &own, sizeof own);
    bump<<<1, 1>>>(), cudaDeviceSynchronize();
  }
  cudaSetDevice(2), cudaDeviceReset();
  for (int device = 0, value; device < 3; device++) {
    cudaSetDevice(device), cudaMemcpyFromSymbol(&value, counter, sizeof value);
    assert(value == (device == 2 ? 5 : 5 * (device + 2)));
  }
  assert(shared_by_all == 10);
  std::thread([] {
    int device;
    assert(!cudaGetDevice(&device) && device == 0);
  }).join();
}

void peers() {
  int *data[3], answer, *pooled;
  cudaStream_t streams[3];
  cudaEvent_t events[3];
  cudaDeviceProp properties[3];
  for (int device = 0; device < 3; device++) {
    cudaSetDevice(device), cudaGetDeviceProperties(properties + device, device);
    cudaStreamCreateWithFlags(streams + device, cudaStreamNonBlocking), cudaEventCreate(events + device);
    data[device] = unwritten<int>(32);
    fill<<<1, 32, 0, streams[device]>>>(data[device], 100 * device);
    cudaEventRecord(events[device], streams[device]);
  }
  assert(properties[0].pciBusID != properties[1].pciBusID && memcmp(&properties[0].uuid, &properties[1].uuid, 16));
  FAILS(cudaErrorInvalidDevice, cudaSetDevice(3));
  FAILS(cudaErrorInvalidResourceHandle, cudaEventRecord(events[0], streams[1]));
  assert(!cudaStreamGetDevice(streams[1], &answer) && answer == 1);
  assert(!cudaDeviceCanAccessPeer(&answer, 0, 1) && answer == 1);

  // A copy between devices that is not Async needs no access, and keeps in step with every stream of both.
  cudaMemcpyPeer(data[2], 2, data[1], 1, 128);
  add<<<1, 32, 0, streams[2]>>>(data[2], data[2]);
  cudaSetDevice(0);
  assert(!cudaDeviceEnablePeerAccess(1, 0));
  FAILS(cudaErrorPeerAccessAlreadyEnabled, cudaDeviceEnablePeerAccess(1, 0));
  cudaStreamWaitEvent(streams[0], events[1]);
  add<<<1, 32, 0, streams[1]>>>(data[0], data[1]);
  assert(cudaGetLastError() == cudaErrorInvalidResourceHandle);
  add<<<1, 32, 0, streams[0]>>>(data[0], data[1]);
  assert(!cudaDeviceDisablePeerAccess(1));
  FAILS(cudaErrorPeerAccessNotEnabled, cudaDeviceDisablePeerAccess(1));
  cudaStreamSynchronize(streams[0]), cudaStreamSynchronize(streams[2]);
  assert(at(data[0] + 3) == 106 && at(data[2] + 3) == 206);

  cudaMemPool_t pool;
  cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  cudaDeviceGetDefaultMemPool(&pool, 1), cudaMemPoolSetAccess(pool, &access, 1);
  cudaMallocAsync(&pooled, 128, streams[1]), cudaStreamSynchronize(streams[1]);
  cudaPointerAttributes attributes;
  assert(!cudaPointerGetAttributes(&attributes, pooled) && attributes.device == 1);

  // One graph has kernels of both devices.
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
  fill<<<1, 32, 0, streams[0]>>>(pooled, 1);
  cudaEventRecord(events[0], streams[0]), cudaStreamWaitEvent(streams[1], events[0]), cudaSetDevice(1);
  add<<<1, 32, 0, streams[1]>>>(data[1], pooled);
  cudaEventRecord(events[1], streams[1]), cudaStreamWaitEvent(streams[0], events[1]), cudaSetDevice(0);
  cudaStreamEndCapture(streams[0], &graph), cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, streams[0]), cudaStreamSynchronize(streams[0]);
  assert(at(data[1] + 3) == 107);

  // Kernels on two GPUs talk through managed memory.
  int *words;
  cudaMallocManaged(&words, 24), memset(words, 0, 24);
  for (int device : {0, 1}) cudaSetDevice(device), meet<<<1, 1>>>(words, device);
  for (int device : {1, 0}) cudaSetDevice(device), cudaDeviceSynchronize();
  assert(words[0] == 2 && words[5] == 2);

  CUcontext context;
  cuCtxCreate(&context, nullptr, 0, 2);
  assert(!cudaGetDevice(&answer) && answer == 2);
  cuCtxDestroy(context), cudaSetDevice(0);
}

void mappings() {
  // The buffer grows into the addresses that follow it, with a page of another GPU, and then has its first page again.
  int *ring = reserve(1);
  const CUmemGenericAllocationHandle pages[] = {page_on(0), page_on(1)};
  assert(reserve(2, ring + PAGE_WORDS) == ring + PAGE_WORDS);
  for (int page = 0; page < 3; page++) map(ring + page * PAGE_WORDS, pages[page % 2]);
  fill<<<1, 64>>>(ring + PAGE_WORDS - 32, 0);
  fill<<<1, 64>>>(ring + 2 * PAGE_WORDS - 32, 100);
  add<<<1, 32>>>(ring, ring + PAGE_WORDS - 16);
  assert(at(ring + 20) == 152 + 36);

  // What has been written moves with the pages.
  int *moved = reserve(2), words[64];
  cuMemUnmap((CUdeviceptr)ring, 3 * PAGE);
  for (int page = 0; page < 2; page++) map(moved + page * PAGE_WORDS, pages[page]), cuMemRelease(pages[page]);
  add<<<1, 64>>>(moved + PAGE_WORDS - 32, moved + PAGE_WORDS - 32);
  cudaMemcpy(words, moved + PAGE_WORDS - 32, sizeof words, cudaMemcpyDeviceToHost);
  assert(words[1] == 2 && words[63] == 126);
}

void values() {
  int *data = zeros<int>(32), *flags = zeros<int>(8), *pinned, one = 1;
  cudaStream_t first, second;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking), cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaMallocHost(&pinned, 8), pinned[0] = 0;
  cudaDeviceSynchronize();
  const CUdeviceptr full = (CUdeviceptr)flags, empty = full + 4;
  for (int turn = 1; turn <= 3; turn++) {
    cuStreamWaitValue32(second, full, turn, CU_STREAM_WAIT_VALUE_GEQ);
    add<<<1, 32, 0, second>>>(data, data);
    cuStreamWriteValue32(second, empty, turn, 0);
  }
  for (int turn = 1; turn <= 3; turn++) {
    fill<<<1, 32, 0, first>>>(data, turn);
    cuStreamWriteValue32(first, full, turn, 0), cuStreamWaitValue32(first, empty, turn, CU_STREAM_WAIT_VALUE_EQ);
  }

  // A kernel, a copy and the host can end a wait too.
  cuStreamWaitValue32(second, full + 8, 1, 0);
  add<<<1, 1, 0, second>>>(data, data);
  raise<<<1, 1, 0, first>>>(data, flags + 2);
  cuStreamWaitValue32(first, full + 12, 1, 0);
  cudaMemcpyAsync(flags + 3, &one, sizeof one, cudaMemcpyHostToDevice, second);
  cuStreamWaitValue32(first, (CUdeviceptr)pinned, 1, 0);
  add<<<1, 1, 0, first>>>(data, pinned + 1);
  drain(second);
  pinned[1] = 4, __sync_synchronize(), *(volatile int *)pinned = 1;
  cudaStreamSynchronize(first);
  assert(at(data) == 22 && at(data + 1) == 8);
}

int main() { processes(), variables(), peers(), mappings(), values(); }
