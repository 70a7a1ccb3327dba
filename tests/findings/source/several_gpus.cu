// devices: 2
// flags: -lcuda
// runs: races peer pool no_access read_only unmapped stuck processes
// Memory that a GPU may not reach, and work on several GPUs, mappings or processes that nothing orders.
#include <cassert>
#include <initializer_list>

#include "../mapping.h"

__global__ void fill(int *data, int first) { data[threadIdx.x] = first + threadIdx.x; }
__global__ void twice(int *data) { data[threadIdx.x] *= 2; }
__global__ void move(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }  //~ global-race
__global__ void tally(int *total) { *total += threadIdx.x; }  //~ uninitialized-global
__global__ void count(int *total) { atomicAdd(total, 1); }  //~ stream-race
__global__ void publish(int *data, volatile int *flag) { *data = 1, __threadfence(), *flag = 1; }  //~ stream-race
__global__ void consume(int *data, volatile int *flag) {
  while (!*flag) {}
  __threadfence_system(), data[1] = *data;
}

void settle() {
  for (int device : {1, 0}) cudaSetDevice(device), cudaDeviceSynchronize();
}

void races() {
  int *data = zeros<int>(32), *flags = zeros<int>(2), *unset = unwritten<int>(1);
  cudaDeviceSynchronize();
  fill<<<1, 32>>>(data, 1);
  drain(0), cudaSetDevice(1), cudaDeviceEnablePeerAccess(0, 0), cudaDeviceSynchronize();
  twice<<<1, 32>>>(data);  //~ stream-race
  settle();

  // Atomics and fences of the usual scope do not reach another GPU.
  count<<<1, 1>>>(data), drain(0), cudaSetDevice(1);
  count<<<1, 1>>>(data), settle();
  publish<<<1, 1>>>(data, flags + 1), drain(0), cudaSetDevice(1);
  consume<<<1, 1>>>(data, flags + 1), settle();

  // The wait ends on the first value, whatever has been written by the time that it looks.
  cudaStream_t side;
  cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
  cuStreamWriteValue32(0, (CUdeviceptr)flags, 1, 0);
  fill<<<1, 32>>>(data, 2);
  cuStreamWriteValue32(0, (CUdeviceptr)flags, 2, 0), cuStreamWriteValue32(0, (CUdeviceptr)unset, 1, 0), drain(0);
  cuStreamWaitValue32(side, (CUdeviceptr)flags, 1, CU_STREAM_WAIT_VALUE_GEQ);
  twice<<<1, 32, 0, side>>>(data);  //~ stream-race
  cuStreamWaitValue32(side, (CUdeviceptr)unset, 1, CU_STREAM_WAIT_VALUE_GEQ);  //~ uninitialized-global
  cudaDeviceSynchronize();

  int *ring = reserve(3), *again = ring + 2 * PAGE_WORDS;
  const CUmemGenericAllocationHandle page = page_on(0);
  map(ring, page), map(ring + PAGE_WORDS, page_on(0)), map(again, page);
  fill<<<1, 32>>>(ring, 3), drain(0);
  fill<<<1, 32, 0, side>>>(again, 4);  //~ stream-race
  cudaDeviceSynchronize();
  move<<<1, 16>>>(ring + 1, again);
  cudaDeviceSynchronize();
  cudaMemset(ring + PAGE_WORDS, 0, 4);
  cuMemUnmap((CUdeviceptr)(ring + PAGE_WORDS), PAGE);  //~ stream-race
  // The new page has nothing of the old one's.
  map(ring + PAGE_WORDS, page_on(0));
  tally<<<1, 1>>>(ring + PAGE_WORDS);
  cudaDeviceSynchronize();
}

void processes() {
  Partner other;
  if (other.is_child) {
    int *theirs = other.open();
    twice<<<1, 32>>>(theirs);  //~ stream-race
    cudaDeviceSynchronize(), cudaMemset(theirs, 0, 4), drain(0);
    other.send(cudaSuccess), other.receive<cudaError_t>();
    fill<<<1, 32>>>(theirs, 0);  //~ use-after-free
    cudaDeviceSynchronize();
    return;
  }
  int *data = unwritten<int>(32);
  fill<<<1, 32>>>(data, 1), drain(0);
  other.share(data), other.receive<cudaError_t>();
  other.send(cudaFree(data));  //~ stream-race
}

int main(int argc, char **argv) {
  RUN("races") races();
  RUN("processes") return processes(), 0;
  int *data = zeros<int>(32), *mapped = reserve(2);
  RUN("peer") {
    // Access goes one way, and the fault is only this GPU's.
    cudaDeviceEnablePeerAccess(1, 0), cudaDeviceSynchronize(), cudaSetDevice(1);
    fill<<<1, 32>>>(data, 0);  //~ peer-access
    assert(cudaDeviceSynchronize() == cudaErrorIllegalAddress && !cudaSetDevice(0) && !cudaDeviceSynchronize());
  }
  RUN("pool") {
    cudaMallocAsync(&data, 128, 0), cudaDeviceSynchronize(), cudaSetDevice(1), cudaDeviceEnablePeerAccess(0, 0);
    fill<<<1, 32>>>(data, 0);  //~ peer-access
  }
  RUN("no_access") {
    map(mapped, page_on(0)), cuMemMap((CUdeviceptr)mapped + PAGE, PAGE, 0, page_on(0), 0);
    cudaMemset(mapped, 0, 2 * PAGE);  //~ memory-protection
    fill<<<1, 32>>>(mapped + PAGE_WORDS - 16, 0);  //~ memory-protection
  }
  RUN("read_only") {
    map(mapped, page_on(0)), cudaMemset(mapped, 0, 128), allow(mapped, 0, CU_MEM_ACCESS_FLAGS_PROT_READ);
    twice<<<1, 32>>>(mapped);  //~ memory-protection
  }
  RUN("unmapped") {
    map(mapped, page_on(0)), cuMemUnmap((CUdeviceptr)mapped, PAGE);
    cuMemAddressFree((CUdeviceptr)mapped, PAGE);  //~ invalid-free
    fill<<<1, 32>>>(mapped, 0);  //~ use-after-free
  }
  RUN("stuck") {
    cuStreamWaitValue32(0, (CUdeviceptr)data, 1, CU_STREAM_WAIT_VALUE_EQ);  //~ deadlock
    cuStreamWriteValue32(0, (CUdeviceptr)data, 1, 0);
  }
  cudaDeviceSynchronize();
}
