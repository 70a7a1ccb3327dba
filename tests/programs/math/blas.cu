// flags: -lcublas
// Every shape of operand in cuBLAS's three levels, for a real and a complex type.
#include <cublas_v2.h>

#include "operands.h"

cublasHandle_t h;
const int m = 7, n = 5, k = 3, ld = 9;
const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;

// Calls a function on fresh operands, and shows the one that it writes.
#define CASE(result, function, ...) \
  { Operand<E> a(ld * ld, ld), b(ld * ld), c(ld * ld), x(3 * ld), y(3 * ld); show(#function, function(h, __VA_ARGS__), result); }
// A solve needs a diagonal with no zeros, wherever its storage puts that.
#define SOLVE(function, ...) \
  { Buffer<E> a(ld * ld, [](size_t) { return number<E>(next_random() % 2 ? 2 : -2); }); Operand<E> x(3 * ld); \
    show(#function, function(h, __VA_ARGS__), x); }

#define COMMON(X) \
  CASE(x, cublas##X##scal, m, &alpha, x, 2) \
  CASE(y, cublas##X##axpy, m, &alpha, x, -2, y, 3) \
  CASE(y, cublas##X##axpy_64, m, &alpha, x, 1, y, -1) \
  CASE(y, cublas##X##copy, m, x, 2, y, -1) \
  CASE(y, cublas##X##copy, m, x, 0, y, 1) \
  CASE(x, cublas##X##swap, m, x, 2, y, 1) \
  for (auto op : {N, T, C}) { \
    CASE(y, cublas##X##gemv, op, m, n, &alpha, a, ld, x, 2, &beta, y, -1) \
    CASE(y, cublas##X##gbmv, op, m, n, 2, 1, &alpha, a, ld, x, 1, &beta, y, 2) \
    CASE(y, cublas##X##gemvStridedBatched, op, 3, 4, &alpha, a, 4, 20, x, 1, 4, &beta, y, 1, 5, 3) \
    CASE(c, cublas##X##gemm, op, C, m, n, k, &alpha, a, ld, b, ld, &beta, c, ld) \
    CASE(c, cublas##X##geam, N, op, m, n, &alpha, a, ld, &beta, b, ld, c, ld) \
  } \
  for (auto fill : {CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER}) { \
    CASE(y, cublas##X##symv, fill, m, &alpha, a, ld, x, 1, &beta, y, 2) \
    CASE(a, cublas##X##syr, fill, m, &alpha, x, 2, a, ld) \
    CASE(a, cublas##X##syr2, fill, m, &alpha, x, 2, y, -1, a, ld) \
    CASE(a, cublas##X##tpttr, fill, m, b, a, ld) \
    CASE(b, cublas##X##trttp, fill, m, a, ld, b) \
    for (auto op : {N, T}) { \
      CASE(c, cublas##X##syrk, fill, op, n, k, &alpha, a, ld, &beta, c, ld) \
      CASE(c, cublas##X##syr2k, fill, op, n, k, &alpha, a, ld, b, ld, &beta, c, ld) \
      CASE(c, cublas##X##syrkx, fill, op, n, k, &alpha, a, ld, b, ld, &beta, c, ld) \
    } \
    for (auto side : {CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT}) { \
      CASE(c, cublas##X##symm, side, fill, m, n, &alpha, a, ld, b, ld, &beta, c, ld) \
      CASE(c, cublas##X##dgmm, side, m, n, a, ld, x, fill ? 2 : -1, c, ld) \
    } \
    for (auto op : {N, C}) { \
      const auto diagonal = (op == N) == !fill ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT; \
      CASE(x, cublas##X##trmv, fill, op, diagonal, m, a, ld, x, 2) \
      CASE(x, cublas##X##tbmv, fill, op, diagonal, m, 2, a, ld, x, -1) \
      CASE(x, cublas##X##tpmv, fill, op, diagonal, m, a, x, 1) \
      SOLVE(cublas##X##trsv, fill, op, diagonal, n, a, ld, x, 2) \
      SOLVE(cublas##X##tbsv, fill, op, diagonal, n, 2, a, ld, x, -1) \
      SOLVE(cublas##X##tpsv, fill, op, diagonal, n, a, x, 1) \
      for (auto side : {CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT}) { \
        CASE(c, cublas##X##trmm, side, fill, op, diagonal, m, n, &alpha, a, ld, b, ld, c, ld) \
        CASE(b, cublas##X##trsm, side, fill, op, diagonal, 4, k, &alpha, a, ld, b, ld) \
      } \
    } \
  }

// Calls a function whose result is on the host.
#define REDUCE(Result, function, ...) \
  { Operand<E> x(3 * ld), y(3 * ld); Result result = number<Result>(9); const int status = function(h, __VA_ARGS__, &result); \
    printf("%s: %d %.3f %.3f\n", #function, status, parts(result).x, parts(result).y); }

void real() {
  using E = float;
  const E alpha = 2, beta = -3;
  COMMON(S)
  for (int length : {m, 0}) for (int increment : {2, -1}) {
    REDUCE(E, cublasSdot, length, x, increment, y, 1)
    REDUCE(E, cublasSnrm2, length, x, increment)
    REDUCE(E, cublasSasum, length, x, increment)
    REDUCE(int, cublasIsamax, length, x, increment)
    REDUCE(int64_t, cublasIsamin_64, length, x, increment)
    CASE(x, cublasSscal, length, &alpha, x, increment)
  }
  CASE(a, cublasSger, m, n, &alpha, x, 2, y, -1, a, ld)
  CASE(x, cublasSrot, m, x, 2, y, -1, &alpha, &beta)
  for (E flag : {-2, -1, 0, 1}) {
    const E parameters[] = {flag, 2, 3, 4, 5};
    CASE(y, cublasSrotm, m, x, 1, y, 2, parameters)
  }
  for (auto fill : {CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER}) {
    CASE(y, cublasSsbmv, fill, m, 2, &alpha, a, ld, x, 1, &beta, y, 2)
    CASE(y, cublasSspmv, fill, m, &alpha, a, x, 1, &beta, y, 2)
    CASE(a, cublasSspr, fill, m, &alpha, x, 2, a)
    CASE(a, cublasSspr2, fill, m, &alpha, x, 2, y, 1, a)
  }
  for (double2 pair : {double2{3, -4}, {-4, 3}, {0, 2}, {0, 0}}) {
    double c, s;
    cublasDrotg(h, &pair.x, &pair.y, &c, &s);
    printf("cublasDrotg: %.4f %.4f %.4f %.4f\n", pair.x, pair.y, c, s);
  }
  for (float4 given : {float4{2, 3, 5, 1}, {2, 3, 1, 5}, {2, 3, 1, 0}, {-1, 3, 1, 1}, {1e9f, 2, 3, 1}, {1, 1e-9f, 3, 1}}) {
    float matrix[5] = {9, 9, 9, 9, 9};
    cublasSrotmg(h, &given.x, &given.y, &given.z, &given.w, matrix);
    printf("cublasSrotmg: %.4g %.4g %.4g", given.x, given.y, given.z);
    for (float value : matrix) printf(" %.4g", value);
    puts("");
  }
}

void complex() {
  using E = double2;
  const E alpha = {2, -1}, beta = {-3, 2};
  const double real_alpha = 2, real_beta = -3;
  COMMON(Z)
  REDUCE(E, cublasZdotu, m, x, 2, y, -1)
  REDUCE(E, cublasZdotc, m, x, 2, y, -1)
  REDUCE(double, cublasDznrm2, m, x, 2)
  REDUCE(double, cublasDzasum, m, x, 2)
  REDUCE(int, cublasIzamax, m, x, 2)
  CASE(x, cublasZdscal, m, &real_alpha, x, 2)
  CASE(y, cublasZrot, m, x, 2, y, 1, &real_alpha, &beta)
  CASE(y, cublasZdrot, m, x, 2, y, 1, &real_alpha, &real_beta)
  CASE(a, cublasZgeru, m, n, &alpha, x, 2, y, -1, a, ld)
  CASE(a, cublasZgerc, m, n, &alpha, x, 2, y, -1, a, ld)
  for (auto fill : {CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER}) {
    CASE(y, cublasZhemv, fill, m, &alpha, b, ld, x, 1, &beta, y, 2)
    CASE(y, cublasZhbmv, fill, m, 2, &alpha, b, ld, x, 1, &beta, y, 2)
    CASE(y, cublasZhpmv, fill, m, &alpha, b, x, 1, &beta, y, 2)
    CASE(b, cublasZher, fill, m, &real_alpha, x, 2, b, ld)
    CASE(b, cublasZhpr, fill, m, &real_alpha, x, 2, b)
    CASE(b, cublasZher2, fill, m, &alpha, x, 2, y, 1, b, ld)
    CASE(b, cublasZhpr2, fill, m, &alpha, x, 2, y, 1, b)
    CASE(c, cublasZhemm, CUBLAS_SIDE_RIGHT, fill, m, n, &alpha, b, ld, a, ld, &beta, c, ld)
    for (auto op : {N, C}) {
      CASE(c, cublasZherk, fill, op, n, k, &real_alpha, a, ld, &real_beta, c, ld)
      CASE(c, cublasZher2k, fill, op, n, k, &alpha, a, ld, b, ld, &real_beta, c, ld)
      CASE(c, cublasZherkx, fill, op, n, k, &alpha, a, ld, b, ld, &real_beta, c, ld)
    }
  }
  E a = {3, -1}, b = {2, 5}, s;
  double c;
  cublasZrotg(h, &a, &b, &c, &s);
  printf("cublasZrotg: %.4f %.4f %.4f %.4f %.4f\n", a.x, a.y, c, s.x, s.y);
}

int main() {
  cublasCreate(&h);
  real();
  complex();
  return cublasDestroy(h);
}
