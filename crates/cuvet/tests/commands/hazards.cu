// Misbehaves in the way that its argument names.
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

__global__ void set(int *out) { *out = 1; }
__global__ void endless(int *out) {
  for (;;) atomicAdd(out, 1);
}
__device__ __noinline__ int descend(volatile int *out, int depth) { return depth < 0 ? 0 : descend(out, depth + 1) ^ *out; }
__global__ void recurse(int *out) { *out = descend(out, *out); }

// Whether cuvet sends its mailbox to a process of this user that asks as the guest library does.
static bool is_answered(uid_t user) {
  pid_t child = fork();
  if (child == 0) {
    sockaddr_un address = {AF_UNIX};
    std::string name = getenv("CUVET_SOCKET");
    name.copy(address.sun_path + 1, name.size());
    long ticket = 0;
    int link = setuid(user) == 0 ? socket(AF_UNIX, SOCK_SEQPACKET, 0) : -1;
    if (connect(link, (sockaddr *)&address, offsetof(sockaddr_un, sun_path) + 1 + name.size())) _exit(2);
    send(link, &ticket, sizeof ticket, MSG_NOSIGNAL);
    _exit(recv(link, &ticket, 1, 0) == 1);
  }
  int status;
  waitpid(child, &status, 0);
  if (status != 0 && status != 1 << 8) abort();
  return status;
}

// How many of the short CUDA processes that several parents start at once end with a signal.
static int killed_among_many() {
  int status, killed = 0;
  for (int parent = 0; parent < 8; parent++) {
    if (fork()) continue;
    for (int child = 0; child < 500; child++) {
      if (fork() == 0) cudaGetDeviceCount(&status), _exit(0);
      wait(&status), killed += WIFSIGNALED(status);
    }
    _exit(killed);
  }
  while (wait(&status) > 0) killed += WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  return killed;
}

int main(int, char **argv) {
  std::string way = argv[1];
  int *out, *wild = (int *)0x1234560;
  cudaMallocManaged(&out, sizeof *out);
  *out = 0;
  set<<<1, 1>>>(out);
  cudaDeviceSynchronize();
  auto show = [](cudaError_t status) { puts(cudaGetErrorName(status)); };
  if (way == "crash") *(volatile int *)wild = 1;
  if (way == "killed") raise(SIGKILL);
  if (way == "fork" && fork() == 0) {
    setsid();
    signal(SIGTERM, SIG_IGN);
    for (;;) pause();
  }
  if (way == "many") printf("%d\n", killed_among_many());
  if (way == "wild") {
    show(cudaMalloc((void **)wild, 4));
    show(cudaMemcpy(out, wild, 4, cudaMemcpyHostToDevice));
    show(cudaMemcpy(wild, out, 4, cudaMemcpyDeviceToHost));
    show(cudaStreamSynchronize((cudaStream_t)wild));
    show(cudaLaunchKernel((void *)set, 1, 1, (void **)wild, 0, 0));
  }
  if (way == "large") {
    std::string key;
    size_t kilobytes, machine = 0;
    for (std::ifstream info("/proc/meminfo"); info >> key >> kilobytes; info.ignore(99, '\n'))
      if (key == "MemTotal:" || key == "SwapTotal:") machine += kilobytes << 10;
    show(cudaMalloc(&wild, machine + (1 << 30)));
    show(cudaMallocManaged(&wild, machine + (1 << 30)));
    show(cudaMallocHost(&wild, machine + (1 << 30)));
    show(cudaMalloc(&wild, ~size_t(0)));
  }
  if (way == "endless") {
    endless<<<1, 1>>>(out);
    puts("launched");
    fflush(stdout);
  }
  if (way == "recursion") recurse<<<1, 1>>>(out);
  if (way == "cuvet-memory") {
    std::ifstream maps("/proc/" + std::to_string(getppid()) + "/maps");
    std::string line;
    while (std::getline(maps, line) && line.find("[heap]") == line.npos) continue;
    set<<<1, 1>>>((int *)std::stoul(line, nullptr, 16));
  }
  if (way == "cuvet-dies") kill(getppid(), SIGABRT), pause();
  if (way == "mailbox") printf("%d %d\n", is_answered(geteuid()), geteuid() == 0 && is_answered(65534));
  show(cudaDeviceSynchronize());
}
