// Included after clang's own CUDA headers, for analysis only. It declares what nvcc accepts and clang does not.
#pragma once
#pragma clang system_header

// Cooperative groups offer clusters to a compiler other than nvcc only on this word.
#define _CG_CLUSTER_INTRINSICS_AVAILABLE

#ifndef __CUDACC_VER_MAJOR__
#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
#endif

template <class A, class B> __host__ constexpr auto min(A a, B b) -> decltype(+a + +b) { return b < a ? b : a; }
template <class A, class B> __host__ constexpr auto max(A a, B b) -> decltype(+a + +b) { return a < b ? b : a; }

#define __CUVET_LOAD(name) template <class T> __device__ T name(const T *);
#define __CUVET_STORE(name) template <class T, class U> __device__ void name(T *, U);
__CUVET_LOAD(__ldca) __CUVET_LOAD(__ldcg) __CUVET_LOAD(__ldcs) __CUVET_LOAD(__ldcv) __CUVET_LOAD(__ldlu)
__CUVET_STORE(__stcg) __CUVET_STORE(__stcs) __CUVET_STORE(__stwb) __CUVET_STORE(__stwt)

#undef __managed__
#define __managed__ __attribute__((device, annotate("managed")))

#ifdef __CUVET_LINT__
// libclang does not show the value of launch bounds.
#undef __launch_bounds__
#define __launch_bounds__(...) __attribute__((annotate("launch_bounds", __VA_ARGS__)))
#endif
