// levels: sass
// A softmax and a normalisation in f16 and bf16, stored as 8-bit floats and integers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "../kit.h"

struct Results { half2 halves[3]; nv_bfloat162 brains[3]; __nv_fp8x4_e4m3 small; __nv_fp8x2_e5m2 smaller; short rounded; float back; };

template <class Pair> __device__ void transform(Pair x, Pair y, Pair *out) {
  Pair peak = __hmax2(x, __hmax2(y, __lowhigh2highlow(x)));
  for (int step = 16; step; step /= 2) peak = __hmax2_nan(peak, __shfl_xor_sync(~0u, peak, step));
  const Pair power = h2exp(x - peak);
  Pair total = power;
  for (int step = 16; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  out[0] = power / total;
  out[1] = __hfma2_relu(x, h2rsqrt(__habs2(y)), h2log(total)) * __hgtu2(x, y) + h2sin(y);
  out[2] = __hcmadd(x, h2floor(y), __hsub2_sat(h2tanh(x), h2rcp(y)));
  if (__hbge2(x, y) || __hisinf(out[2].x)) out[2].y = hsqrt(__hmin(__habs(x.x), y.y * y.y));
}

__global__ void compute(const float4 *in, Results *out) {
  const float4 v = in[threadIdx.x];
  Results &r = out[threadIdx.x];
  transform(__floats2half2_rn(v.x, v.y), half2(__float2half_rd(v.z), __double2half(v.w)), r.halves);
  transform(__floats2bfloat162_rn(v.x, v.y), nv_bfloat162(__float2bfloat16_ru(v.z), __int2bfloat16_rz(v.w * 99)), r.brains);
  r.small = __nv_fp8x4_e4m3(float4{v.x * 100, v.y / 100, v.z, v.w}), r.smaller = __nv_fp8x2_e5m2(r.halves[1]);
  r.rounded = __half2short_ru(r.halves[2].x) + __bfloat162int_rn(r.brains[1].y), r.back = float4(r.small).y + float2(r.smaller).x;
}

int main() {
  Buffer<float> in(4 * 128, between(-6, 6));
  Buffer<Results> out(128);
  compute<<<1, 128>>>((const float4 *)in.data, out);
  out.show("results");
}
