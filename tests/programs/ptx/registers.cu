// Operands that are constants, wider than their type, or special.
#include <cstdio>
typedef unsigned long long u64;

// Each form reads the 64-bit `a` and `b`, or their low parts `ra`, `rb`, `ha` and `hb`. It writes one of `d`, `r`, `h`.
#define FORMS(F) \
  F("cvt.s8.s32 h, ra") F("cvt.s8.u16 r, ha") F("cvt.u8.s32 d, ra") F("cvt.s16.s8 d, a") F("cvt.s64.s8 d, ha") \
  F("cvt.u32.s16 d, ra") F("cvt.s32.u16 d, a") F("cvt.sat.s8.s64 h, a") F("cvt.sat.u16.s8 r, ha") \
  F("cvt.rzi.s8.f32 h, ra") F("cvt.rni.s16.f64 r, a") F("cvt.rn.f32.s8 r, ha") F("cvt.rn.f32.u16 r, a") \
  F("add.s16 h, ha, -1") F("and.b16 h, ha, 0xff0f") F("mul.wide.s16 r, ha, -3") F("mul.wide.u16 r, ha, 65535") \
  F("mul.wide.s32 d, ra, -8") F("mul.wide.u32 d, ra, 0xfffffff8") F("mad.wide.s32 d, ra, 12, b") F("mul.hi.u64 d, a, -7") \
  F("shr.s16 h, ha, 20") F("shl.b64 d, a, 64") F("shr.s64 d, a, 40") F("shf.l.wrap.b32 r, ra, ra, 37") \
  F("bfe.u32 r, ra, 28, 9") F("bfe.u32 r, ra, 4, 0") F("bfe.s32 r, ra, 8, 8") F("bfe.u64 d, a, 30, 10") \
  F("bfi.b64 d, a, b, 20, 30") F("prmt.b32 r, ra, rb, 0x9d41") F("min.u16 h, ha, -2") F("abs.s16 h, ha") \
  F("setp.lt.s16 p, ha, -1; selp.b16 h, -1, 5, p") F("setp.eq.s16 p, ha, -1; selp.u64 d, -1, 5, p") \
  F("add.f32 r, ra, 1.5") F("mul.f64 d, a, 0f40490FDB") F("mul.f32 r, ra, 0d400921FB54442D18") F("sub.f32 r, 0f80000000, ra") \
  F("mov.b64 d, {ha, 7, hb, -1}") F("mov.b64 {_, r}, a") F("mov.b32 {h, _}, ra") \
  F("{.reg .b8 x, y; mov.b16 {x, y}, ha; mov.b32 r, {y, x, x, y};} mov.b64 d, 0") \
  F("{.reg .b128 q; mov.b128 q, {a, b}; mov.b128 {_, d}, q;} mov.b32 r, 0") \
  F("add.cc.u64 d, a, b; addc.u32 r, 0, 0") F("sub.cc.u32 r, 5, ra; subc.u64 d, a, 0") \
  F("mov.u32 r, %%lanemask_le") F("mov.u32 r, %%lanemask_gt") F("mov.u32 r, %%lanemask_ge") F("mov.u32 r, %%lanemask_eq") \
  F("mov.u16 h, %%tid.x") F("cvt.u64.u32 d, %%ntid.x") F("mov.u32 r, %%nwarpid") F("mov.u32 r, WARP_SZ * 2 + (1 << 3)") \
  F("mov.u32 r, %%dynamic_smem_size") F("mov.u32 r, %%reserved_smem_offset_cap") \
  F("setp.gt.s32 p, ra, 0; barrier.red.popc.u32 r, 1, !p") F("setp.ne.s32 p, ra, 0; bar.red.and.pred p, 2, 32, p; selp.u32 r, 1, 2, p") \
  F("elect.sync r|p, -1; selp.u64 d, 1, 2, p")

#define COUNT(text) +1
enum { FORM_COUNT = 0 FORMS(COUNT) };

__global__ void evaluate(const u64* in, u64* out) {
  u64 a = in[threadIdx.x], b = in[31 - threadIdx.x];
  out += threadIdx.x;
#define RUN(text) \
  asm volatile("{ .reg .b64 a, b, d, t; .reg .b32 ra, rb, r; .reg .b16 ha, hb, h; .reg .pred p;" \
               "mov.b64 a, %1; mov.b64 b, %2; cvt.u32.u64 ra, a; cvt.u32.u64 rb, b; cvt.u16.u64 ha, a; cvt.u16.u64 hb, b;" \
               "mov.b64 d, 0; mov.b32 r, 0; mov.b16 h, 0; " text ";" \
               "cvt.u64.u32 t, r; xor.b64 d, d, t; cvt.u64.u16 t, h; xor.b64 %0, d, t; }" \
               : "=l"(*out) : "l"(a), "l"(b)); \
  out += 32;
  FORMS(RUN)
}

int main() {
  u64 *in, *out, state = 1;
  cudaMallocManaged(&in, 32 * sizeof(u64));
  cudaMallocManaged(&out, FORM_COUNT * 32 * sizeof(u64));
  const u64 edges[] = {0, 1, ~0ull, 0x80, 0x8000, 0x80000000, 1ull << 63, 0xc2fe0000, 0xc0e0002000000000, 0x7fff};
  for (int i = 0; i < 32; i++) in[i] = i < 10 ? edges[i] : state = state * 6364136223846793005 + 1442695040888963407;
  evaluate<<<1, 32, 48>>>(in, out);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
#define NAME(text) text,
  const char* names[] = {FORMS(NAME)};
  for (int form = 0; form < FORM_COUNT; form++) {
    u64 hash = 0;
    for (int i = 0; i < 32; i++) hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15 + out[32 * form + i];
    printf("%s: %llx %016llx\n", names[form], out[32 * form + 2], hash);
  }
}
