// Found in place of clang's wrapper of the CUDA headers, which it then includes. libclang does not show which axis of
// clang's own threadIdx is read, so here the built-in variables are plain structures.
#pragma once
#define __CUDA_BUILTIN_VARS_H
struct uint3;
struct dim3;

#define __CUVET_BUILTIN(name) \
  struct __cuda_builtin_##name##_t { \
    unsigned x, y, z; \
    __attribute__((device)) operator dim3() const; \
    __attribute__((device)) operator uint3() const; \
  }; \
  extern const __attribute__((device)) __cuda_builtin_##name##_t name;
__CUVET_BUILTIN(threadIdx) __CUVET_BUILTIN(blockIdx) __CUVET_BUILTIN(blockDim) __CUVET_BUILTIN(gridDim)
__attribute__((device)) const int warpSize = 32;

#include_next <__clang_cuda_runtime_wrapper.h>
