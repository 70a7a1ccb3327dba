// flags: -lcublas
// What cuBLAS returns and prints for bad arguments, and which types it multiplies.
#include <cublas_v2.h>

#include "operands.h"

const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;
const auto LOWER = CUBLAS_FILL_MODE_LOWER;
const auto LEFT = CUBLAS_SIDE_LEFT;
const auto UNIT = CUBLAS_DIAG_UNIT;
const auto F32 = CUDA_R_32F;
const auto ANY = CUBLAS_GEMM_DEFAULT;

#define TRY(function, ...) printf("%d %s: %d\n", __LINE__, #function, int(function(h, __VA_ARGS__)))

int main() {
  cublasHandle_t h;
  cublasCreate(&h);
  Buffer<float> a(4096), b(4096), c(4096);
  Pointers<float> as(a, 64, 2), bs(b, 64, 2), cs(c, 64, 2);
  Buffer<int> integers(64);
  float2 *x = (float2 *)a.data, *y = (float2 *)c.data;
  const float one[4] = {1}, zero = 0;
  float host[64] = {};
  int info = 9;
  for (int status : {0, 1, 2, 3, 7, 8, 11, 13, 14, 15, 16})
    printf("%s: %s\n", cublasGetStatusName(cublasStatus_t(status)), cublasGetStatusString(cublasStatus_t(status)));
  STATUS(cublasSgemm(nullptr, N, N, 4, 4, 4, one, a, 4, b, 4, one, c, 4));
  TRY(cublasSgemm, cublasOperation_t(7), N, 4, 4, 4, one, a, 4, b, 4, one, c, 4);
  TRY(cublasSgemm, N, T, 4, 5, 4, one, a, 4, b, 4, one, c, 4);
  TRY(cublasSgemm, N, N, 4, 4, -1, one, a, 4, b, 4, one, c, 4);
  TRY(cublasSgemm, N, N, 4, 4, 4, one, a, 4, b, 4, one, c, 3);
  TRY(cublasSgemm, N, N, 0, 4, 4, one, a, 0, b, 4, one, c, 0);
  TRY(cublasSgemm, N, N, 4, 4, 0, one, a, 4, b, 0, one, c, 4);
  TRY(cublasSgemm, N, N, 4, 4, 4, nullptr, a, 4, b, 4, one, c, 4);
  TRY(cublasSgemm_64, N, N, 4, 4, 4, one, a, 3, b, 4, one, c, 4);
  TRY(cublasCgemm, N, N, 4, 4, 4, (float2 *)one, x, 3, x, 4, (float2 *)one, y, 4);
  TRY(cublasHgemm, N, N, 4, 4, 4, (__half *)one, (__half *)x, 4, (__half *)x, 3, (__half *)one, (__half *)y, 4);
  TRY(cublasSgemmEx, N, N, 4, 4, 4, one, a, F32, 4, b, F32, 3, one, c, F32, 4);
  TRY(cublasGemmEx, N, N, 4, 4, 4, one, a, F32, 3, b, F32, 4, one, c, F32, 4, CUBLAS_COMPUTE_32F, ANY);
  TRY(cublasGemmEx, N, N, 4, 4, 4, one, a, F32, 4, b, F32, 3, one, c, F32, 4, CUBLAS_COMPUTE_32F, ANY);
  TRY(cublasGemmEx, N, N, 4, 4, 4, one, a, F32, 4, b, F32, 4, one, c, F32, 3, CUBLAS_COMPUTE_32F, ANY);
  TRY(cublasSgemmBatched, N, N, 4, 4, 4, one, as, 4, bs, 3, one, cs, 4, 2);
  TRY(cublasSgemmBatched, N, N, 4, 4, 4, one, as, 4, bs, 4, one, cs, 4, -1);
  TRY(cublasSgemmStridedBatched, N, N, 4, 4, 4, one, a, 3, 16, b, 4, 16, one, c, 4, 16, 2);
  TRY(cublasSgemmStridedBatched, N, N, 4, 4, 4, one, a, 4, 16, b, 3, 16, one, c, 4, 16, 2);
  TRY(cublasSgemmStridedBatched, N, N, 4, 4, 4, one, a, 4, 16, b, 4, 16, one, c, 3, 16, 2);
  TRY(cublasSgemmStridedBatched, N, N, 4, 4, 4, one, a, 4, 16, b, 4, 16, one, c, 4, 16, -1);
  TRY(cublasGemmStridedBatchedEx, N, N, 4, 4, 4, one, a, F32, 4, 16, b, F32, 3, 16, one, c, F32, 4, 16, 2, CUBLAS_COMPUTE_32F, ANY);
  TRY(cublasGemmBatchedEx, N, N, 4, 4, 4, one, (void **)as.data, F32, 4, (void **)bs.data, F32, 3, one, (void **)cs.data, F32, 4, 2, CUBLAS_COMPUTE_32F, ANY);
  TRY(cublasSgemv, N, 4, 4, one, a, 3, b, 1, one, c, 1);
  TRY(cublasSgemv, N, 4, 4, one, a, 4, b, 0, one, c, 1);
  TRY(cublasSgemvStridedBatched, N, 4, 4, one, a, 3, 16, b, 1, 4, one, c, 1, 4, 2);
  TRY(cublasSgbmv, N, 4, 4, 1, 1, one, a, 2, b, 1, one, c, 1);
  TRY(cublasSsymv, CUBLAS_FILL_MODE_FULL, 4, one, a, 4, b, 1, one, c, 1);
  TRY(cublasSsymv, LOWER, 4, one, a, 4, b, 0, one, c, 1);
  TRY(cublasSger, 4, 4, one, a, 1, b, 1, c, 3);
  TRY(cublasSger, 4, 4, one, a, 0, b, 1, c, 4);
  TRY(cublasStrsv, LOWER, N, UNIT, 4, a, 3, c, 1);
  TRY(cublasSsyr, LOWER, 4, one, a, 1, c, 3);
  TRY(cublasSsyrk, LOWER, T, 4, 5, one, a, 4, one, c, 4);
  TRY(cublasCherk, LOWER, T, 4, 4, one, x, 4, one, y, 4);
  TRY(cublasCsyrk, LOWER, C, 4, 4, (float2 *)one, x, 4, (float2 *)one, y, 4);
  TRY(cublasSsymm, LEFT, LOWER, 4, 4, one, a, 4, b, 3, one, c, 4);
  TRY(cublasStrsm, LEFT, LOWER, N, UNIT, 4, 4, one, a, 3, c, 4);
  TRY(cublasStrmm, LEFT, LOWER, N, UNIT, 4, 4, one, a, 4, b, 4, c, 3);
  TRY(cublasStrsmBatched, LEFT, LOWER, N, UNIT, 4, 4, one, as, 3, cs, 4, 2);
  TRY(cublasSgeam, N, N, 4, 4, one, a, 3, one, b, 4, c, 4);
  TRY(cublasSgeam, T, N, 5, 4, one, a, 4, &zero, nullptr, 1, c, 5);
  TRY(cublasSgeam, T, N, 4, 4, one, c, 4, one, b, 4, c, 4);
  TRY(cublasSgeam, N, T, 4, 4, one, a, 4, &zero, c, 4, c, 4);
  TRY(cublasSdgmm, LEFT, 4, 4, a, 3, b, 1, c, 4);
  TRY(cublasSgetrfBatched, 4, as, 3, integers, integers + 8, 2);
  TRY(cublasSgetrsBatched, N, 4, 1, as, 3, integers, cs, 4, &info, 2);
  printf("info %d\n", info);
  TRY(cublasSaxpy, -1, one, a, 1, c, 1);
  TRY(cublasSetPointerMode, cublasPointerMode_t(2));
  TRY(cublasSetMathMode, cublasMath_t(7));
  TRY(cublasSetWorkspace, a + 1, 1024);
  STATUS(cublasSetVector(4, 4, host, 0, a, 1));
  STATUS(cublasSetVector(-1, 4, host, 1, a, 1));
  STATUS(cublasSetVector(4, 0, host, 1, a, 1));
  STATUS(cublasSetMatrix(4, 4, 4, host, 3, a, 4));
  STATUS(cublasGetMatrix(0, 4, 4, a, 1, host, 1));
  for (int ld : {16, 18})
    TRY(cublasGemmEx, T, N, 16, 16, 16, &info, a, CUDA_R_8I, ld, b, CUDA_R_8I, 16, &info, c, CUDA_R_32I, 16, CUBLAS_COMPUTE_32I, ANY);

  const cudaDataType types[] = {CUDA_R_16F, CUDA_R_16BF, F32, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F, CUDA_R_8I, CUDA_C_8I, CUDA_R_32I, CUDA_R_8F_E4M3};
  for (int compute : {64, 65, 68, 69, 70, 72, 74, 75, 77}) {
    printf("compute type %d:", compute);
    for (auto in : types) for (auto out : types)
      if (!cublasGemmEx(h, T, N, 16, 16, 16, one, a, in, 16, b, in, 16, one, c, out, 16, cublasComputeType_t(compute), ANY)) printf(" %d>%d", in, out);
    puts("");
  }

  // A factor of zero still spreads a NaN, except where BLAS says that the operand is not read.
  Buffer<float> nans(16, [](size_t) { return NAN; }), more(16, [](size_t) { return NAN; });
  cublasSgemm(h, N, N, 2, 2, 2, &zero, nans, 2, nans, 2, &zero, more, 2);
  cublasSscal(h, 1, &zero, nans, 1);
  cublasSaxpy(h, 1, &zero, nans + 1, 1, more + 1, 1);
  printf("%g %g %g\n", more.read()[0], nans.read()[0], more.read()[1]);
  return cublasDestroy(h);
}
