// Prints what the driver answers, so that a recording from a GPU can be compared line by line.
#pragma once
#include <cuda.h>

#include <cstdio>

inline void show(const char* what, CUresult status) {
  const char* name;
  cuGetErrorName(status, &name);
  printf("%s: %s\n", what, name);
}
#define SHOW(...) show(#__VA_ARGS__, __VA_ARGS__)
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))

inline CUcontext start() {
  CUcontext context;
  cuInit(0); cuDevicePrimaryCtxRetain(&context, 0); cuCtxSetCurrent(context);
  return context;
}
