#include "check.h"

__global__ void touch(int *p) { *p = 1; }
template <class T> __global__ void put(T *p) { *p = 1; }

#define LAUNCH(kernel, ...) kernel<<<1, 1>>>(__VA_ARGS__)
#define COPY(to, from) cudaMemcpy(to, from, sizeof(int), cudaMemcpyDefault)

static void start(int *p) { touch<<<1, 1>>>(p); }
template <class T> void start_any(T *p) { put<<<1, 1>>>(p); }  //~ warning unchecked-launch
static cudaError_t started(int *p) {
  touch<<<1, 1>>>(p);
  return cudaGetLastError();
}
static cudaError_t report(cudaError_t status) {
  if (status) puts("failed");
  return status;
}

void caller_checks(int *p) { start(p); LAUNCHED(); }
void one_check_for_two(int *p) { touch<<<1, 1>>>(p); LAUNCH(touch, p); check(cudaPeekAtLastError()); }
void in_a_template(float *p) { start_any(p); check(cudaDeviceSynchronize()); }
void in_a_macro(int *p) { LAUNCH(touch, p); }  //~ warning unchecked-launch
void on_one_path(int *p, bool verbose) {
  touch<<<1, 1>>>(p);  //~ warning unchecked-launch
  if (verbose) LAUNCHED();
}
void under_the_same_condition(int *p, int n) {
  if (n > 0) touch<<<1, 1>>>(p);
  if (n > 0) LAUNCHED();
}
cudaError_t after_a_failure(int *p) {
  touch<<<1, 1>>>(p);
  TRY(cudaDeviceSynchronize());
  return cudaGetLastError();
}
void checked_before(int *p) {
  for (int i = 0; i < 4; ++i) {
    LAUNCHED();
    touch<<<1, 1>>>(p);  //~ warning unchecked-launch
  }
}
void thrown_away(int *p) {
  touch<<<1, 1>>>(p);  //~ warning unchecked-launch
  (void)cudaGetLastError();
}
void in_a_lambda(int *p) {
  auto go = [&] { touch<<<1, 1>>>(p); };
  go();
  LAUNCHED();
}
void in_a_switch(int *p, int mode) {
  switch (mode) {
    case 0: touch<<<1, 1>>>(p); LAUNCHED(); break;
    case 1: touch<<<1, 1>>>(p); break;  //~ warning unchecked-launch
  }
}

void statuses(int *p, int *q, bool flag) {
  COPY(p, q);  //~ warning unchecked-call
  started(p);  //~ warning unchecked-call
  if (flag) cudaDeviceSynchronize();  //~ warning unchecked-call
  cudaError_t unread = cudaMemset(p, 0, sizeof(int));  //~ warning unchecked-call
  cudaError_t status = cudaMemset(p, 0, sizeof(int));  //~ warning unchecked-call
  status = cudaMemset(q, 0, sizeof(int));
  report(status);
  (void)cudaFree(q);
}

void cleans_up(int *p, cudaStream_t stream) {
  cudaMemPrefetchAsync(p, sizeof(int), {}, 0, stream);
  cudaFree(p);
  cudaStreamDestroy(stream);
  cudaDeviceReset();
}
void fetched_afterwards(int *p) {
  cudaMemset(p, 0, sizeof(int));
  cudaDeviceSynchronize();
  LAUNCHED();
  cudaMemset(p, 0, sizeof(int));  //~ warning unchecked-call
  start(p);
  LAUNCHED();
}

__host__ __device__ void both_sides() {
#ifndef __CUDA_ARCH__
  cudaDeviceSynchronize();  //~ warning unchecked-call
#endif
}

int main() {}
