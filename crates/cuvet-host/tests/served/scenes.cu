// Each scene is picked by the first argument. A comment at the end of a line is the name by which tests know it.
#include <cuda.h>
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>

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
sigjmp_buf escape;
void leave(int number) { siglongjmp(escape, number); }

int main(int, char** argv) {
  SCENE(hidden_gpu) {
    int count;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    return cudaGetDeviceCount(&count) != cudaErrorNoDevice;  // no GPU
  }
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
  SCENE(system_calls) {
    int ends[2];
    char* text = strcpy((char*)(pinned + 2000), "/");
    iovec* piece = new (pinned + 1000) iovec{pinned + 1100, 1};
    msghdr* message = new (pinned) msghdr{nullptr, 0, piece, 1};
    FILE* unbuffered = fopen("/dev/null", "w");
    setbuf(unbuffered, nullptr);
    first<<<1, 1, 0, left>>>();
    if (stat(text, (struct stat*)(pinned + 2100))) return 1;  // stat
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, (timespec*)(pinned + 2200))) return 2;  // clock
    if (fputs(text, unbuffered) < 0) return 3;  // string
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) || write(ends[1], "x", 1) != 1) return 4;
    if (ioctl(ends[0], FIONREAD, pinned + 2300) || syscall(SYS_getcwd, pinned + 1024, 4000) < 0) return 5;
    return recvmsg(ends[0], message, 0) != 1;  // message
  }
  SCENE(own_handlers) {
    struct sigaction old;
    sigset_t all;
    signal(SIGSEGV, leave); signal(SIGTRAP, leave); sigaction(SIGSEGV, nullptr, &old);
    first<<<1, 1, 0, left>>>();
    if (sigsetjmp(escape, 1) != SIGSEGV) return *(volatile int*)8;
    if (sigsetjmp(escape, 1) != SIGTRAP) return raise(SIGTRAP) + 2;
    sigfillset(&all); sigprocmask(SIG_BLOCK, &all, nullptr);
    if (!fork()) _exit(pinned[2001]);
    pinned[2001] = 1;  // beside handlers
    return old.sa_handler != leave;
  }
  SCENE(hidden_handler) {
    const void* ignore[4] = {(void*)SIG_IGN};
    syscall(SYS_rt_sigaction, SIGSEGV, ignore, nullptr, 8);
    first<<<1, 1, 0, left>>>();
    pinned[2001] = 1;
  }
  SCENE(too_little) {
    int count;
    cudaGetDeviceCount(&count);  // count
    cudaMallocManaged(&small, 2ull << 40);  // more than this machine
    cudaMalloc(&small, 2ull << 40);
    return count < 2;
  }
  SCENE(wide_graphs) for (int width : {2, 4}) {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaGraphNode_t join, nodes[4];
    cudaGraphCreate(&graph, 0); cudaGraphAddEmptyNode(&join, graph, nullptr, 0);
    for (int layer = 0; layer < 10; layer++) {
      for (int i = 0; i < width; i++) cudaGraphAddEmptyNode(nodes + i, graph, &join, 1);
      cudaGraphAddEmptyNode(&join, graph, nodes, width);
    }
    cudaGraphInstantiate(&exec, graph, 0);
    if (width == 2) cudaGraphLaunch(exec, left);
    else cudaGraphLaunch(exec, left);  // too wide
  }
  SCENE(unsupported) { return cudaDestroyExternalMemory(nullptr) != cudaErrorNotSupported; }
  if (!strncmp(argv[1], "unmet_", 6)) {
    decltype(cuStreamWaitValue32)* wait;
    cudaGetDriverEntryPointByVersion("cuStreamWaitValue32", (void**)&wait, 12000, cudaEnableDefault);
    wait(left, (CUdeviceptr)device, 1, CU_STREAM_WAIT_VALUE_EQ);  // wait
    SCENE(unmet_and_polled) while (cudaStreamQuery(left) == cudaErrorNotReady) usleep(1000);
    SCENE(unmet_and_failing) return 1;
  }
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
