// What Kokkos's own build would generate for CUDA with a serial host.
#pragma once
#define KOKKOS_VERSION 30401
#define KOKKOS_COMPILER_CUDA_VERSION (__CUDACC_VER_MAJOR__ * 10 + __CUDACC_VER_MINOR__)
#define KOKKOS_ENABLE_SERIAL
#define KOKKOS_ENABLE_CUDA
#define KOKKOS_ENABLE_CUDA_LAMBDA
#define KOKKOS_ENABLE_CXX17
#define KOKKOS_ENABLE_COMPLEX_ALIGN
// This release knows nothing newer.
#define KOKKOS_ARCH_AMPERE
#define KOKKOS_ARCH_AMPERE80
// Its only effect is to leave out a half type that no longer compiles.
#define KOKKOS_ARCH_MAXWELL52
