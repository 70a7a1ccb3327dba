#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>
#include "check.h"

struct View { float *data; float *mirror; int n; };
struct Buffer {
  float *data;
  explicit Buffer(int n) { check(cudaMalloc((void **)&data, n * sizeof(float))); }
  float &operator[](int i) { return data[i]; }
};

__global__ void scale(float *p, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) p[i] *= 2;
}
__global__ void scale_view(View view) { view.data[threadIdx.x] = 0; }
__managed__ float shared_total[32];
__global__ void use_managed() { shared_total[threadIdx.x] = 0; }

template <class T> void run(T *p, int n) { scale<<<(n + 31) / 32, 32>>>(p, n); LAUNCHED(); }  //~ error host-pointer-to-kernel
static void run_well(float *p, int n) { scale<<<(n + 31) / 32, 32>>>(p, n); LAUNCHED(); }
static float first(const float *p) { return p[0]; }  //~ error device-pointer-on-host
template <class T> void upload(T *to, const T *from, int n) {
  check(cudaMemcpy(to, from, n * sizeof(T), cudaMemcpyHostToDevice));  //~ error memcpy-direction
}

void host_pointers(int n) {
  std::vector<float> values(n);
  run(values.data() + 1, n);
  scale<<<1, 32>>>(&values[0], n);  //~ error host-pointer-to-kernel
  scale<<<1, 32>>>(new float[n], n);  //~ error host-pointer-to-kernel
  auto owned = std::make_unique<float[]>(n);
  scale<<<1, 32>>>(owned.get(), n);  //~ error host-pointer-to-kernel
  float *heap = (float *)malloc(n * sizeof(float)), *device = on_device<float>(n);
  scale_view<<<1, 32>>>(View{heap, device, n});  //~ error host-pointer-to-kernel
  View view{device, heap, n};
  scale_view<<<1, 32>>>(view);
  std::swap(heap, device);
  run_well(heap, n);
}

void reachable(int n) {
  float *pinned, *registered = (float *)malloc(n * sizeof(float));
  check(cudaMallocHost(&pinned, n * sizeof(float)));
  check(cudaHostRegister(registered, n * sizeof(float), 0));
  run_well(pinned, n);
  run_well(registered, n);
  run_well(shared_total, 32);
}

float device_pointers(int n, bool managed) {
  float *p = on_device<float>(n), *either;
  memset(p, 0, n * sizeof(float));  //~ error device-pointer-on-host
  std::fill(p, p + n, 0.f);  //~ error device-pointer-on-host
  for (int i = 0; i < n; ++i) p[i] = 1;  //~ error device-pointer-on-host
  Buffer buffer(n);
  buffer[3] = 1;  //~ error device-pointer-on-host
  run_well(&p[4], sizeof p[0]);
  if (managed) check(cudaMallocManaged(&either, 4)); else check(cudaMalloc(&either, 4));
  if (managed) *either = 0;
  return first(p);
}

void directions(int n) {
  std::vector<float> host(n);
  float *device = on_device<float>(n), *managed;
  check(cudaMallocManaged(&managed, n * sizeof(float)));
  upload(host.data(), device, n);
  check(cudaMemcpyAsync(device, host.data(), n * sizeof(float), cudaMemcpyDeviceToDevice));  //~ error memcpy-direction
  check(cudaMemcpy(managed, host.data(), n * sizeof(float), cudaMemcpyHostToDevice));
  check(cudaMemcpy(host.data(), device, n * sizeof(float), cudaMemcpyDefault));
}

template <class T> T *too_small(int count) {
  T *p;
  check(cudaMalloc(&p, count));  //~ error size-in-elements
  return p;
}
constexpr size_t kBytes = 256 * sizeof(float);

void sizes(int n, size_t length) {
  std::vector<float> host(n);
  float *device = on_device<float>(n), *other, local[64];
  check(cudaMemcpy(device, host.data(), host.size(), cudaMemcpyHostToDevice));  //~ error size-in-elements
  check(cudaMemset(device, 0, n));  //~ error size-in-elements
  check(cudaMemcpy(local, device, 64, cudaMemcpyDeviceToHost));  //~ error size-in-elements
  check(cudaMemcpy(local, device, 4, cudaMemcpyDeviceToHost));
  run_well(too_small<float>(n), n);
  check(cudaMalloc(&other, length));
  check(cudaMalloc(&other, kBytes));
  check(cudaMalloc(&other, 4096));
  run_well(other, 1024);
  char *bytes = too_small<char>(n);
  check(cudaMemset(bytes, 0, n));
}

void lifetimes(int n) {
  float *pinned, *device = on_device<float>(n), *again = on_device<float>(n);
  check(cudaMallocHost(&pinned, n * sizeof(float)));
  check(cudaMemcpyAsync(pinned, device, n * sizeof(float), cudaMemcpyDeviceToHost));
  printf("%f", pinned[0]);  //~ warning read-before-sync
  check(cudaDeviceSynchronize());
  printf("%f", pinned[1]);
  check(cudaFree(pinned));  //~ warning allocator-mismatch
  check(cudaFree(device + 1));  //~ warning allocator-mismatch
  check(cudaFree(device));
  check(cudaMemset(device, 0, sizeof(float)));  //~ warning allocator-mismatch
  check(cudaFree(device));  //~ warning allocator-mismatch
  for (int i = 0; i < n; ++i) {
    check(cudaFree(again));
    again = on_device<float>(n);
  }
  delete[] again;  //~ warning allocator-mismatch
}

__constant__ float taps[4];
__device__ int counter;

int symbols(const float *host) {
  check(cudaMemcpy(taps, host, sizeof taps, cudaMemcpyHostToDevice));  //~ warning symbol-misuse
  check(cudaMemcpyToSymbol(&counter, host, sizeof counter));  //~ warning symbol-misuse
  check(cudaMemcpyToSymbol(taps, host, sizeof taps));
  return counter;  //~ warning symbol-misuse
}
