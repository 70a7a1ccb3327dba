// Included after clang's own CUDA headers, for analysis only. It declares what nvcc accepts and clang does not.
#pragma once
#pragma clang system_header

// nvcc includes these in every file.
#include <assert.h>
#include <new>
#include <stdio.h>
#include <time.h>

// Cooperative groups offer clusters to a compiler other than nvcc only on this word.
#define _CG_CLUSTER_INTRINSICS_AVAILABLE

#ifdef __CUVET_NVCC__
// These settle which compiler is at work, and must see clang.
#if __has_include(<nv/target>)
#include <nv/target>
#endif
#if __has_include(<cuda/std/__cccl/compiler.h>)
#include <cuda/std/__cccl/compiler.h>
#elif __has_include(<cuda/std/version>)
#include <cuda/std/version>
#endif
#define __NVCC__ 1
#define __nv_is_extended_device_lambda_closure_type(...) false
#define __nv_is_extended_device_lambda_with_preserved_return_type(...) false
#define __nv_is_extended_host_device_lambda_closure_type(...) false
#endif

#ifndef __CUDACC_VER_MAJOR__
#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
#endif

// The names are reserved ones, which no macro of the user's may have.
template <class _A, class _B> __host__ constexpr auto min(_A __a, _B __b) -> decltype(+__a + +__b) {
  return __b < __a ? __b : __a;
}
template <class _A, class _B> __host__ constexpr auto max(_A __a, _B __b) -> decltype(+__a + +__b) {
  return __a < __b ? __b : __a;
}

#define __CUVET_LOAD(name) template <class _A> __device__ _A name(const _A *);
#define __CUVET_STORE(name) template <class _A, class _B> __device__ void name(_A *, _B);
__CUVET_LOAD(__ldca) __CUVET_LOAD(__ldcg) __CUVET_LOAD(__ldcs) __CUVET_LOAD(__ldcv) __CUVET_LOAD(__ldlu)
__CUVET_STORE(__stcg) __CUVET_STORE(__stcs) __CUVET_STORE(__stwb) __CUVET_STORE(__stwt)

enum { __NV_ATOMIC_RELAXED, __NV_ATOMIC_CONSUME, __NV_ATOMIC_ACQUIRE, __NV_ATOMIC_RELEASE, __NV_ATOMIC_ACQ_REL };
enum { __NV_ATOMIC_SEQ_CST = __NV_ATOMIC_ACQ_REL + 1 };
enum { __NV_THREAD_SCOPE_THREAD, __NV_THREAD_SCOPE_BLOCK, __NV_THREAD_SCOPE_CLUSTER, __NV_THREAD_SCOPE_DEVICE };
enum { __NV_THREAD_SCOPE_SYSTEM = __NV_THREAD_SCOPE_DEVICE + 1 };
#define __CUVET_ATOMIC(result, name) template <class _A, class... _B> __device__ result __nv_atomic_##name(_A *, _B...);
#define __CUVET_UPDATE(name) __CUVET_ATOMIC(void, name) __CUVET_ATOMIC(_A, fetch_##name)
__CUVET_UPDATE(add) __CUVET_UPDATE(sub) __CUVET_UPDATE(and) __CUVET_UPDATE(or) __CUVET_UPDATE(xor)
__CUVET_UPDATE(min) __CUVET_UPDATE(max)
__CUVET_ATOMIC(void, load) __CUVET_ATOMIC(_A, load_n) __CUVET_ATOMIC(void, store) __CUVET_ATOMIC(void, store_n)
__CUVET_ATOMIC(void, exchange) __CUVET_ATOMIC(_A, exchange_n)
__CUVET_ATOMIC(bool, compare_exchange) __CUVET_ATOMIC(bool, compare_exchange_n)
__device__ void __nv_atomic_thread_fence(int, int = __NV_THREAD_SCOPE_SYSTEM);

#undef __managed__
#define __managed__ __attribute__((device, annotate("managed")))

#ifdef __CUVET_LINT__
// libclang does not show the value of launch bounds.
#undef __launch_bounds__
#define __launch_bounds__(...) __attribute__((annotate("launch_bounds", __VA_ARGS__)))
#endif
