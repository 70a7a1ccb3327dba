// flags: -lcusolver
// cuSOLVER's LU, Cholesky and QR factorizations, with what is built on them.
#include <cusolverDn.h>

#include "operands.h"

cusolverDnHandle_t h;
const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;
const auto LOWER = CUBLAS_FILL_MODE_LOWER, UPPER = CUBLAS_FILL_MODE_UPPER;
const int m = 6, n = 4, ld = 7, room = 1 << 20;

#define FACTORIZATIONS(X, E, form, multiply, ADJOINT) { \
  Buffer<E> work(room); \
  Buffer<int> pivots(m), info(1); \
  int size = 0; \
  for (int2 shape : {int2{m, n}, {n, m}, {m, m}}) { \
    Buffer<E> a(ld * m, [](size_t) { const double re = random_float(-3, 3); return number<E>(re, random_float(-3, 3)); }); \
    Operand<E> b(ld * 2); \
    cusolverDn##X##getrf_bufferSize(h, shape.x, shape.y, a, ld, &size); \
    show("getrf", cusolverDn##X##getrf(h, shape.x, shape.y, a, ld, work, pivots, info), a); \
    show("  pivots", info.read()[0], pivots); \
    for (auto op : {N, T, ADJOINT}) if (shape.x == shape.y) show("getrs", cusolverDn##X##getrs(h, op, m, 2, a, ld, pivots, b, ld, info), b, 1); \
  } \
  for (auto fill : {LOWER, UPPER}) { \
    Operand<E> a(ld * m, ld), b(ld * 2); \
    cusolverDn##X##potrf_bufferSize(h, fill, m, a, ld, &size); \
    show("potrf", cusolverDn##X##potrf(h, fill, m, a, ld, work, size, info), a); \
    show("potrs", cusolverDn##X##potrs(h, fill, m, 2, a, ld, b, ld, info), b, 100); \
    cusolverDn##X##potri_bufferSize(h, fill, m, a, ld, &size); \
    show("potri", cusolverDn##X##potri(h, fill, m, a, ld, work, size, info), a, 100); \
  } \
  Operand<E> a(ld * m), taus(n); \
  cusolverDn##X##geqrf_bufferSize(h, m, n, a, ld, &size); \
  show("geqrf", cusolverDn##X##geqrf(h, m, n, a, ld, taus, work, size, info), a); \
  show("  taus", info.read()[0], taus, 100); \
  for (auto side : {CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT}) for (auto op : {N, ADJOINT}) { \
    Operand<E> c(ld * m); \
    const int rows = side ? 3 : m, columns = side ? m : 3; \
    cusolverDn##X##multiply##_bufferSize(h, side, op, rows, columns, n, a, ld, taus, c, ld, &size); \
    show(#multiply, cusolverDn##X##multiply(h, side, op, rows, columns, n, a, ld, taus, c, ld, work, size, info), c); \
  } \
  cusolverDn##X##form##_bufferSize(h, m, n + 1, n, a, ld, taus, &size); \
  show(#form, cusolverDn##X##form(h, m, n + 1, n, a, ld, taus, work, size, info), a); \
}

void wide() {
  const auto F64 = CUDA_R_64F;
  cusolverDnParams_t parameters;
  cusolverDnCreateParams(&parameters);
  Operand<double> a(ld * m, ld), b(ld * 2), c(ld * m, ld), taus(m);
  Buffer<char> work(8 * room);
  std::vector<char> host(8 * room);
  Buffer<int64_t> pivots(m);
  Buffer<int> info(1);
  size_t size, host_size;
  cusolverDnXgetrf_bufferSize(h, parameters, m, m, F64, a, ld, F64, &size, &host_size);
  show("Xgetrf", cusolverDnXgetrf(h, parameters, m, m, F64, a, ld, pivots, F64, work, size, host.data(), host_size, info), a);
  show("  pivots", info.read()[0], pivots);
  show("Xgetrs", cusolverDnXgetrs(h, parameters, T, m, 2, F64, a, ld, pivots, F64, b, ld, info), b, 1000);
  cusolverDnXpotrf_bufferSize(h, parameters, UPPER, m, F64, c, ld, F64, &size, &host_size);
  show("Xpotrf", cusolverDnXpotrf(h, parameters, UPPER, m, F64, c, ld, F64, work, size, host.data(), host_size, info), c);
  show("Xpotrs", cusolverDnXpotrs(h, parameters, UPPER, m, 2, F64, c, ld, F64, b, ld, info), b, 1000);
  cusolverDnXtrtri_bufferSize(h, UPPER, CUBLAS_DIAG_NON_UNIT, m, F64, c, ld, &size, &host_size);
  show("Xtrtri", cusolverDnXtrtri(h, UPPER, CUBLAS_DIAG_NON_UNIT, m, F64, c, ld, work, size, host.data(), host_size, info), c, 1000);
  cusolverDnXgeqrf_bufferSize(h, parameters, n, m, F64, a, ld, F64, taus, F64, &size, &host_size);
  show("Xgeqrf", cusolverDnXgeqrf(h, parameters, n, m, F64, a, ld, F64, taus, F64, work, size, host.data(), host_size, info), a);
  show("  taus", info.read()[0], taus, 100);
  cusolverDnDestroyParams(parameters);
}

void failures() {
  Operand<float> singular({1, 2, 2, 4}), indefinite({1, 2, 2, 1}), both({4, 2, 2, 5, 1, 2, 2, 1}), b({1, 2});
  Pointers<float> pair(both, 4, 2), bs(b, 2, 1);
  Buffer<float> work(room);
  Buffer<int> pivots(2), info(2);
  show("singular", cusolverDnSgetrf(h, 2, 2, singular, 2, work, pivots, info), info);
  show("indefinite", cusolverDnSpotrf(h, LOWER, 2, indefinite, 2, work, room, info), info);
  show("potrfBatched", cusolverDnSpotrfBatched(h, LOWER, 2, pair, 2, info, 2), info);
  show("potrsBatched", cusolverDnSpotrsBatched(h, LOWER, 2, 1, pair + 1, 2, bs, 2, info, 1), b, 100);
  STATUS(cusolverDnSpotrf(h, LOWER, -1, singular, 2, work, room, info));
  STATUS(cusolverDnSorgqr(h, 1, 2, 1, singular, 2, b, work, room, info));
  STATUS(cusolverDnSgetrs(nullptr, N, 2, 1, singular, 2, pivots, b, 2, info));
}

int main() {
  cusolverDnCreate(&h);
  FACTORIZATIONS(S, float, orgqr, ormqr, T)
  FACTORIZATIONS(Z, double2, ungqr, unmqr, C)
  wide();
  failures();
  return cusolverDnDestroy(h);
}
