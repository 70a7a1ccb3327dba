// What nvcc gives every CUDA file and clang does not. Only clang's side builds of an nvcc program read this.

#undef __managed__
#define __managed__ __attribute__((device))
#define __nv_bswap16 __builtin_bswap16
#define __nv_bswap32 __builtin_bswap32
#define __nv_bswap64 __builtin_bswap64
#define __nv_is_extended_device_lambda_closure_type(...) false
#define __nv_is_extended_device_lambda_with_preserved_return_type(...) false
#define __nv_is_extended_host_device_lambda_closure_type(...) false

// Inlining would merge a function's locals into its caller's, where they stay initialized from one call to the next.
#ifndef __OPTIMIZE__
#undef __forceinline__
#define __forceinline__ __inline__
#endif

// No definition exists, so a kernel that gets here is left unchecked.
extern "C" __host__ __device__ void __statement_that_clang_refuses();

namespace __cuvet {
struct refused {
  __host__ __device__ refused() { __statement_that_clang_refuses(); }
  template <class T> __host__ __device__ operator T() const;
};

// Room for a shared variable, whose constructor nvcc does not run either.
template <class T> union unconstructed {
  T value;
  __device__ unconstructed() {}
  __device__ ~unconstructed() {}
};

template <class T> struct same { typedef T type; };
}  // namespace __cuvet

// No host code is generated, so declarations do.
#define __CUVET_ON_HOST(R, A, B) R min(A, B); R max(A, B);
#define __CUVET_MIXED_ON_HOST(R, OTHER) \
  __CUVET_ON_HOST(R, R, R) __CUVET_ON_HOST(OTHER, OTHER, OTHER) __CUVET_ON_HOST(R, R, OTHER) __CUVET_ON_HOST(R, OTHER, R)
__CUVET_MIXED_ON_HOST(unsigned, int)
__CUVET_MIXED_ON_HOST(unsigned long, long)
__CUVET_MIXED_ON_HOST(unsigned long long, long long)
__CUVET_MIXED_ON_HOST(double, float)
unsigned umin(unsigned, unsigned), umax(unsigned, unsigned);
long long llmin(long long, long long), llmax(long long, long long);
unsigned long long ullmin(unsigned long long, unsigned long long), ullmax(unsigned long long, unsigned long long);

// The device runtime declares these, and only nvcc gets their definitions.
#ifdef __CLANG_RDC__
template <class T> static inline __device__ cudaError_t cudaMalloc(T **to, size_t size) {
  return cudaMalloc((void **)to, size);
}
template <class T> static inline __device__ cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *to, T *kernel) {
  return cudaFuncGetAttributes(to, (const void *)kernel);
}
template <class T>
static inline __device__ cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *to, T kernel, int threads,
                                                                                   size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(to, (const void *)kernel, threads, shared);
}
template <class T>
static inline __device__ cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *to, T kernel, int threads,
                                                                                            size_t shared, unsigned flags) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(to, (const void *)kernel, threads, shared, flags);
}
#endif

// A cache hint changes no value.
#define __CUVET_LOAD(NAME) template <class T> __device__ T NAME(const T *from) { return *from; }
#define __CUVET_STORE(NAME) \
  template <class T> __device__ void NAME(T *to, typename __cuvet::same<T>::type value) { *to = value; }
__CUVET_LOAD(__ldca) __CUVET_LOAD(__ldlu) __CUVET_STORE(__stwb) __CUVET_STORE(__stcg) __CUVET_STORE(__stcs)

template <int = 0> __device__ float __tanhf(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

#define __CUVET_WIDE_ATOMICS(SUFFIX, SCOPE)                                                                        \
  template <class T, class = char[sizeof(T) == 16 ? 1 : -1]>                                                       \
  __device__ T atomicCAS##SUFFIX(T *at, typename __cuvet::same<T>::type expected,                                  \
                                 typename __cuvet::same<T>::type value) {                                          \
    unsigned __int128 old;                                                                                         \
    asm volatile("atom" SCOPE ".cas.b128 %0, [%1], %2, %3;"                                                        \
                 : "=q"(old)                                                                                       \
                 : "l"(at), "q"(__builtin_bit_cast(unsigned __int128, expected)),                                  \
                   "q"(__builtin_bit_cast(unsigned __int128, value))                                               \
                 : "memory");                                                                                      \
    return __builtin_bit_cast(T, old);                                                                             \
  }                                                                                                                \
  template <class T, class = char[sizeof(T) == 16 ? 1 : -1]>                                                       \
  __device__ T atomicExch##SUFFIX(T *at, typename __cuvet::same<T>::type value) {                                  \
    unsigned __int128 old;                                                                                         \
    asm volatile("atom" SCOPE ".exch.b128 %0, [%1], %2;"                                                           \
                 : "=q"(old)                                                                                       \
                 : "l"(at), "q"(__builtin_bit_cast(unsigned __int128, value))                                      \
                 : "memory");                                                                                      \
    return __builtin_bit_cast(T, old);                                                                             \
  }
__CUVET_WIDE_ATOMICS(, "") __CUVET_WIDE_ATOMICS(_block, ".cta") __CUVET_WIDE_ATOMICS(_system, ".sys")

// The strongest order and the widest scope give a result that every weaker one allows.
enum { __NV_ATOMIC_RELAXED, __NV_ATOMIC_CONSUME, __NV_ATOMIC_ACQUIRE, __NV_ATOMIC_RELEASE, __NV_ATOMIC_ACQ_REL, __NV_ATOMIC_SEQ_CST };
enum { __NV_THREAD_SCOPE_THREAD, __NV_THREAD_SCOPE_BLOCK, __NV_THREAD_SCOPE_CLUSTER, __NV_THREAD_SCOPE_DEVICE, __NV_THREAD_SCOPE_SYSTEM };
#define __CUVET_UPDATE(NAME, BUILTIN)                                                                  \
  template <class T> __device__ T NAME(T *at, typename __cuvet::same<T>::type value, int, int = 0) {   \
    return BUILTIN(at, value, __ATOMIC_SEQ_CST);                                                       \
  }
#define __CUVET_UPDATES(OP) \
  __CUVET_UPDATE(__nv_atomic_fetch_##OP, __atomic_fetch_##OP) __CUVET_UPDATE(__nv_atomic_##OP, __atomic_fetch_##OP)
__CUVET_UPDATES(add) __CUVET_UPDATES(sub) __CUVET_UPDATES(min) __CUVET_UPDATES(max)
__CUVET_UPDATES(and) __CUVET_UPDATES(or) __CUVET_UPDATES(xor)
__CUVET_UPDATE(__nv_atomic_exchange_n, __atomic_exchange_n)
#define __nv_atomic_load_n(at, ...) __atomic_load_n(at, __ATOMIC_SEQ_CST)
#define __nv_atomic_load(at, to, ...) __atomic_load(at, to, __ATOMIC_SEQ_CST)
#define __nv_atomic_store_n(at, value, ...) __atomic_store_n(at, value, __ATOMIC_SEQ_CST)
#define __nv_atomic_store(at, from, ...) __atomic_store(at, from, __ATOMIC_SEQ_CST)
#define __nv_atomic_exchange(at, from, to, ...) __atomic_exchange(at, from, to, __ATOMIC_SEQ_CST)
#define __nv_atomic_compare_exchange_n(at, expected, value, ...) \
  __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
#define __nv_atomic_compare_exchange(at, expected, from, ...) \
  __atomic_compare_exchange(at, expected, from, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
#define __nv_atomic_thread_fence(...) __threadfence_system()
