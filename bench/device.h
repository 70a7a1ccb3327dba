// What the eight CUDA programs share.
#pragma once
#include <cuda_runtime.h>

#include "common.h"

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    exit(1);
}

template <class T> static T *upload(const T *host, size_t len) {
    T *device;
    check(cudaMalloc(&device, len * sizeof(T)));
    check(cudaMemcpy(device, host, len * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

static void wait_and_report() {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    timer_report();
}
