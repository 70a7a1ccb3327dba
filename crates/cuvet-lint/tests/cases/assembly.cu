#define ADD(sum, x) asm("add.s32 %0, %0, %1;" : "=r"(sum) : "r"(x))

template <class T> __device__ T doubled(T v) {
  asm("shl.b32 %0, %0, 1;" : "=r"(v));  //~ error asm-constraint
  return v;
}

__global__ void wrong(int *p, int a, int b, long long wide) {
  int r = doubled(a);
  ADD(r, a);  //~ error asm-constraint
  asm("{ .reg .pred p; setp.gt.s32 p, %1, 0; @p mov.s32 %0, %1; }" : "=r"(r) : "r"(a));  //~ error asm-constraint
  asm("add.s32 %1, %1, 1; mov.s32 %0, %1;" : "=r"(r) : "r"(b));  //~ error asm-constraint
  asm("addc.u32 %0, %1, 0;" : "=r"(r) : "r"(b));  //~ error asm-constraint
  asm("atom.global.add.s32 %0, [%1], 1;" : "=r"(r) : "l"(p));  //~ error asm-constraint
  asm volatile("st.global.s32 [%0], %1;" ::"l"(p), "r"(r));  //~ error asm-constraint
  asm("mov.b32 %0, %1;" : "=r"(r) : "r"(wide));  //~ error asm-constraint
  p[threadIdx.x] = r;
}

__device__ int right(int *p, int a, int b) {
  int r = a, high;
  asm("add.s32 %0, %0, %1;" : "+r"(r) : "r"(b));
  asm("add.s32 %0, %0, %2;" : "=r"(r) : "0"(a), "r"(b));
  asm("mov.s32 %0, 1; add.s32 %0, %0, %1;" : "=&r"(r) : "r"(b));
  asm("{ .reg .pred p; setp.gt.s32 p, %1, 0; @p mov.s32 %0, 1; @!p mov.s32 %0, 2; }" : "=r"(r) : "r"(a));
  asm("add.cc.u32 %0, %2, %3; addc.u32 %1, 0, 0;" : "=r"(r), "=r"(high) : "r"(a), "r"(b));
  asm("ld.global.nc.v2.s32 {%0, %1}, [%2];" : "=r"(r), "=r"(high) : "l"(p));
  asm("mov.u32 %0, %%laneid;" : "=r"(r));
  asm volatile("st.global.s32 [%0], %1;" ::"l"(p), "r"(r) : "memory");
  return r + high + *p;
}
