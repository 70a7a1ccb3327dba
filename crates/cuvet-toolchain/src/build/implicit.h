// The headers that nvcc includes in every CUDA file. They come before `prelude.h`, and see the user's macros.
#pragma GCC system_header

#include <assert.h>
#include <math.h>
#include <new>
#include <stdio.h>
#include <time.h>

// These settle which compiler is at work, and must do so before nvcc's macros are defined.
#if __has_include(<nv/target>)
#include <nv/target>
#endif
#if __has_include(<cuda/std/__cccl/compiler.h>)
#include <cuda/std/__cccl/compiler.h>
#elif __has_include(<cuda/std/version>)
#include <cuda/std/version>
#endif
