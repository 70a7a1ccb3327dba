// Each scene is picked by the first argument. A comment at the end of a line is the name by which tests know it.
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

struct Mixed { char tag; double weight; };
__global__ void mixed(char c, Mixed m, short s) {}
__global__ void first() {}
__global__ void second() {}
__global__ void third() {}
__global__ void endless() {}
void from_another_file();

#define SCENE(name) if (!strcmp(argv[1], #name))
const cudaMemcpyKind UP = cudaMemcpyHostToDevice, DOWN = cudaMemcpyDeviceToHost;
volatile int sink;

int main(int, char** argv) {
  const int BYTES = 3 * 4096;
  int *device, *pinned, *small, pageable[4] = {1, 2, 3, 4};
  cudaStream_t left, right;
  cudaEvent_t event;
  cudaMalloc(&device, BYTES);  // device
  cudaMallocHost(&pinned, BYTES); cudaMallocHost(&small, 64);
  cudaStreamCreate(&left); cudaStreamCreate(&right); cudaEventCreate(&event);

  SCENE(arguments) {
    mixed<<<dim3(2, 3), 5, 7>>>('c', Mixed{'t', 1.5}, -2);  // mixed
    from_another_file();
  }
  SCENE(many_launches) for (int i = 0; i < 10000; i++) first<<<1, 1>>>();  // many
  SCENE(order) {
    first<<<1, 1, 0, left>>>(); second<<<1, 1, 0, right>>>();
    cudaEventRecord(event, left); cudaStreamWaitEvent(right, event);
    third<<<1, 1, 0, right>>>();
  }
  SCENE(order_through_host) { first<<<1, 1, 0, left>>>(); cudaStreamSynchronize(left); second<<<1, 1, 0, right>>>(); }
  SCENE(order_through_legacy) { first<<<1, 1, 0, left>>>(); second<<<1, 1>>>(); third<<<1, 1, 0, right>>>(); }
  SCENE(frees) {
    cudaFree(device + 1);  // interior
    cudaFree(device);  // first free
    cudaFree(device);  // second free
    cudaMemcpy(pageable, device, 4, DOWN);  // stale copy
  }
  SCENE(overrun) cudaMemset(device + 1, 0, BYTES);  // overrun
  SCENE(device_pointer) {
    first<<<1, 1>>>();
    device[2] = 1;  // device pointer
  }
  SCENE(null_pointer) { first<<<1, 1>>>(); *(volatile int*)8 = 1; }
  SCENE(raised) raise(SIGSEGV);
  SCENE(host_accesses) {
    int ends[2];
    cudaMemcpyAsync(pinned, device, BYTES, DOWN, left);
    small[10] = 1;
    sink = pinned[0];
    sink = pinned[2000];  // early read
    pinned[2001] = 1;  // early write
    if (pipe(ends) || write(ends[1], pinned + 1250, 100) != 100) return 1;  // system call
    if (read(ends[0], pinned + 100, 4000) != 100) return 2;  // short read
    first<<<1, 1, 0, left>>>();
    small[10] = 2;  // other memory
    cudaStreamSynchronize(left);
    sink = pinned[2000];
    first<<<1, 1, 0, left>>>();
    return cudaGetDeviceCount(small + 3);
  }
  SCENE(beside_a_copy) {
    cudaMemcpyAsync(pinned, device, BYTES, DOWN, left);
    volatile char* bytes = (char*)pinned;
    for (int i = 1; i < 8; i++) bytes[i] = 0x80 + i;
    *(volatile long*)(bytes + 8) = -3;
    *(volatile float*)(bytes + 16) = 1.5f;
    *(volatile double*)(bytes + 24) = *(volatile float*)(bytes + 16) * 2;
    __sync_fetch_and_add(pinned + 8, 5);
    return *(volatile unsigned short*)(bytes + 2) != 0x8382 || *(volatile unsigned*)(bytes + 4) != 0x87868584 ||
           *(volatile long*)(bytes + 8) != -3 || *(volatile double*)(bytes + 24) != 3 || bytes[32] != 5;
  }
  SCENE(unsupported) { cudaIpcMemHandle_t handle; return cudaIpcGetMemHandle(&handle, device) != cudaErrorNotSupported; }
  SCENE(endless) { endless<<<1, 1>>>(); first<<<1, 1>>>(); }
  SCENE(round_trip) {
    static int out[BYTES / 4], back[BYTES / 4];
    for (int i = 0; i < BYTES / 4; i++) out[i] = i * 7;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaMemcpy(device, out, BYTES, UP);
    cudaStreamBeginCapture(left, cudaStreamCaptureModeGlobal);
    first<<<1, 1, 0, left>>>(); cudaMemcpyAsync(back, device, BYTES, DOWN, left);
    cudaStreamEndCapture(left, &graph); cudaGraphInstantiate(&exec, graph, 0); cudaGraphLaunch(exec, left);
    while (cudaStreamQuery(left) == cudaErrorNotReady) {}
    return memcmp(out, back, BYTES) != 0 || cudaMemcpy(device, (void*)4096, 4, UP) != cudaErrorInvalidValue;
  }
}
