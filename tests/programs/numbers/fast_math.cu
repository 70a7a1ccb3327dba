// flags: --use_fast_math
// levels: sass
// An orbit integrator and activation functions on the approximate unit, where any wrong bit grows.
#include "../kit.h"

__global__ void iterate(const float *in, float4 *out) {
  float x = in[threadIdx.x], y = in[threadIdx.x + 1], u = 0.3f, v = -0.2f;
  for (int step = 0; step < 60; step++) {
    const float pull = rsqrtf(x * x + y * y + 0.01f);
    float sine, cosine;
    sincosf(x * 7, &sine, &cosine);
    u += tanhf(sine) * 0.1f - x * pull * pull * pull / 9, v += logf(1 + expf(cosine)) * 0.01f - y * powf(pull, 2.5f);
    x += u / (1 + sqrtf(fabsf(v))), y = fmodf(y + tanf(v * 0.01f) + exp10f(-fabsf(x)) * log2f(2 + u * u), 5);
  }
  out[threadIdx.x] = {x, y, __saturatef(u) + x * 1e-30f * 1e-9f, cbrtf(v) + erff(y) / 3};
}

int main() {
  Buffer<float> in(129, between(-3, 3));
  Buffer<float4> out(128);
  iterate<<<1, 128>>>(in, out);
  out.show("orbits");
}
