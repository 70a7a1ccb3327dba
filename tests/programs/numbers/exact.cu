// flags: --fmad=false
// Correctly rounded arithmetic on any bits, which takes the slow paths of division, roots and range reduction.
#include "../kit.h"

template <class T> __device__ T tidy(T x) { return isnan(x) ? 0 : x; }

__global__ void compute(const unsigned *in, float *singles, double *doubles) {
  const int t = blockIdx.x * blockDim.x + threadIdx.x;
  const float a = __uint_as_float(in[t]), b = __uint_as_float(in[t + 1] >> t % 4 * 3);
  const double c = __hiloint2double(in[t], in[t + 2]), d = __hiloint2double(in[t + 1] >> t % 4 * 4, in[t]);
  const float f[] = {a / b, __fdiv_ru(b, a), 1 / b, __frcp_rd(a), sqrtf(b), __fsqrt_rz(b), __frsqrt_rn(b), sinf(a),
                     remainderf(a, b), float(c), __ll2float_ru(c), __fmaf_rd(a, b, -a), hypotf(a, b), nextafterf(a, b), ldexpf(a, t - 200), fminf(a, b)};
  const double e[] = {c / d, __ddiv_rd(d, c), 1 / d, sqrt(d), __dsqrt_ru(d), rsqrt(d), cos(c), fmod(c, d),
                      __dmul_rz(c, d), __fma_ru(c, d, a), rint(double(a)), pow(d, 0.37), atan2(c, d), fmax(c, d), log1p(d), double(__double2ull_rd(a))};
  for (int i = 0; i < 16; i++) singles[16 * t + i] = tidy(f[i]), doubles[16 * t + i] = tidy(e[i]);
}

int main() {
  Buffer<unsigned> in(514, any_word);
  Buffer<float> singles(16 * 512);
  Buffer<double> doubles(16 * 512);
  compute<<<4, 128>>>(in, singles, doubles);
  singles.show("f32"), doubles.show("f64");
}
