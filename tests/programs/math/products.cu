// flags: -lcublas
// cuBLAS's batched and mixed-precision products, its small factorizations, transfers, pointer modes and graphs.
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "operands.h"

cublasHandle_t h;
const auto N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;
const int m = 12, n = 5, k = 8, room = 160, count = 3;

template <class In, class Out, class Scale> void mixed(const char *name, cudaDataType in, cudaDataType out, cublasComputeType_t compute) {
  Operand<In> a(count * room), b(count * room);
  Operand<Out> c(count * room);
  Pointers<In> as(a, room, count), bs(b, room, count);
  Pointers<Out> cs(c, room, count);
  const Scale alpha = number<Scale>(1, 1), beta = number<Scale>(-1);
  show(name, cublasGemmEx(h, T, N, m, n, k, &alpha, a, in, k, b, in, k, &beta, c, out, m, compute, CUBLAS_GEMM_DEFAULT), c);
  show("  strided", cublasGemmStridedBatchedEx(h, T, N, m, n, k, &alpha, a, in, k, 0, b, in, k, room, &beta, c, out, m, room, count, compute, CUBLAS_GEMM_DEFAULT), c);
  show("  pointers", cublasGemmBatchedEx_64(h, T, N, m, n, k, &alpha, (void **)as.data, in, k, (void **)bs.data, in, k, &beta, (void **)cs.data, out, m, count, compute, CUBLAS_GEMM_DEFAULT), c);
}

void typed() {
  Operand<__half> a(count * room), b(count * room), c(count * room);
  Operand<float> x(count * room), y(count * room), z(count * room);
  Pointers<float> xs(x, room, count), ys(y, room, count), zs(z, room, count);
  const __half two = 2.f, one = 1.f;
  const float alphas[] = {2, 3}, betas[] = {1, -1};
  show("Hgemm", cublasHgemm(h, N, T, m, n, k, &two, a, m, b, n, &one, c, m), c);
  show("HgemmStridedBatched", cublasHgemmStridedBatched(h, N, N, m, n, k, &two, a, m, room, b, k, room, &one, c, m, room, count), c);
  show("SgemmEx", cublasSgemmEx(h, N, N, m, n, k, alphas, a, CUDA_R_16F, m, b, CUDA_R_16F, k, betas, z, CUDA_R_32F, m), z);
  show("SgemmBatched", cublasSgemmBatched(h, N, N, m, n, k, alphas, xs, m, ys, k, betas, zs, m, count), z);
  show("SgemvBatched", cublasSgemvBatched(h, T, m, n, alphas, xs, m, ys, 2, betas, zs, 1, count), z);
  show("HSSgemvStridedBatched", cublasHSSgemvStridedBatched(h, N, m, n, alphas, a, m, room, b, 1, room, betas, z, 1, room, count), z);
  show("no depth", cublasSgemm(h, N, N, m, n, 0, alphas, x, m, y, 1, betas + 1, z, m), z);
  show("no columns", cublasSgemv(h, N, m, 0, alphas, x, m, y, 1, betas + 1, z, 1), z);
  const cublasOperation_t first[] = {N, T}, second[] = {T, N};
  const int ms[] = {3, 6}, ns[] = {4, 2}, ks[] = {5, 7}, lds[] = {8, 9}, sizes[] = {2, 1};
  show("SgemmGroupedBatched", cublasSgemmGroupedBatched(h, first, second, ms, ns, ks, alphas, xs, lds, ys, lds, betas, zs, lds, 2, sizes), z);
  show("AxpyEx", cublasAxpyEx(h, m, alphas, CUDA_R_32F, a, CUDA_R_16F, 1, b, CUDA_R_16F, 2, CUDA_R_32F), b);
  show("ScalEx", cublasScalEx(h, m, alphas, CUDA_R_32F, a, CUDA_R_16F, 1, CUDA_R_32F), a);
  __half result;
  cublasDotEx(h, m, a, CUDA_R_16F, 1, b, CUDA_R_16F, 1, &result, CUDA_R_16F, CUDA_R_32F);
  printf("DotEx: %g\n", float(result));
}

// How many bits of an input survive a product with a one.
void precision() {
  const float one = 1, zero = 0;
  for (int3 shape : {int3{256, 256, 256}, {64, 64, 64}, {32, 16, 8}, {256, 1, 256}, {1, 256, 256}}) {
    Buffer<float> a(1 << 16, [](size_t) { return 1 + 0x1.8p-11f + 0x1p-20f; }), b(1 << 16, [](size_t i) { return i == 0; }), c(1 << 16);
    for (auto mode : {CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH}) {
      cublasSetMathMode(h, mode);
      cublasSgemm(h, N, N, shape.x, shape.y, shape.z, &one, a, shape.x, b, shape.z, &zero, c, shape.x);
      printf("%d x %d x %d in mode %d: %a\n", shape.x, shape.y, shape.z, mode, c.read()[0]);
    }
    cublasSetMathMode(h, CUBLAS_DEFAULT_MATH);
    for (auto compute : {CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF}) {
      cublasGemmEx(h, N, N, shape.x, shape.y, shape.z, &one, a, CUDA_R_32F, shape.x, b, CUDA_R_32F, shape.z, &zero, c, CUDA_R_32F, shape.x, compute, CUBLAS_GEMM_DEFAULT);
      printf("  compute type %d: %a\n", compute, c.read()[0]);
    }
  }
}

void factorizations() {
  const int order = 4, ld = 5, size = ld * order;
  const float2 alpha = {2, 1};
  // Small integers would tie for a pivot.
  Buffer<float2> a(count * size, [](size_t) { return float2{random_float(-3, 3), random_float(-3, 3)}; });
  Operand<float2> b(count * size), c(count * size), taus(count * order);
  Pointers<float2> as(a, size, count), bs(b, size, count), cs(c, size, count), all_taus(taus, order, count);
  Buffer<int> pivots(count * order), infos(count);
  int info = 9;
  show("matinvBatched", cublasCmatinvBatched(h, order, as, ld, cs, ld, infos, count), c);
  show("getrfBatched", cublasCgetrfBatched(h, order, as, ld, pivots, infos, count), a);
  show("  pivots", 0, pivots);
  for (auto op : {N, T, C}) show("getrsBatched", cublasCgetrsBatched(h, op, order, 2, as, ld, pivots, bs, ld, &info, count), b);
  show("getriBatched", cublasCgetriBatched(h, order, as, ld, pivots, cs, ld, infos, count), c);
  show("trsmBatched", cublasCtrsmBatched(h, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER, N, CUBLAS_DIAG_NON_UNIT, order, 3, &alpha, as, ld, bs, ld, count), b);
  show("geqrfBatched", cublasCgeqrfBatched(h, ld, order, as, ld, all_taus, &info, count), a);
  show("  taus", info, taus);
  show("gelsBatched", cublasCgelsBatched(h, N, order, order, 2, as, ld, bs, ld, &info, infos, count), b);
  Operand<double> singular({1, 2, 2, 4});
  Pointers<double> singulars(singular, 4, 1);
  show("singular", cublasDgetrfBatched(h, 2, singulars, 2, nullptr, infos, 1), infos);
}

void streams() {
  cudaStream_t stream, found;
  cudaStreamCreate(&stream);
  cublasSetStream(h, stream), cublasGetStream(h, &found);
  printf("same stream: %d\n", stream == found);
  Operand<double> x(40), y(40), scalars({2, 0, 0});
  double host[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  show("SetMatrix", cublasSetMatrix(2, 3, 8, host, 4, x, 5), x);
  show("SetVectorAsync", cublasSetVectorAsync(4, 8, host, 3, y, 2, stream), y);
  cublasGetVector(3, 8, y, 4, host, 2), cublasGetMatrixAsync(2, 2, 8, x, 5, host + 6, 3, stream);
  cudaStreamSynchronize(stream);
  for (double value : host) printf("%g ", value);
  puts("");

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  double alpha = 3;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cublasDaxpy(h, 40, &alpha, x, 1, y, 1);
  cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
  cublasDdot(h, 3, x, 1, y, 1, scalars + 1);
  cublasDgemm(h, N, N, 2, 2, 2, scalars + 1, x, 2, x, 2, scalars, y, 2);
  cudaStreamEndCapture(stream, &graph);
  alpha = 100;
  cudaGraphInstantiate(&executable, graph);
  for (int round = 0; round < 2; round++) show("graph", cudaGraphLaunch(executable, stream), y);
  show("scalars", 0, scalars);
}

int main() {
  cublasCreate(&h);
  mixed<__half, __half, __half>("half", CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F);
  mixed<__half, __half, float>("half in float", CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F);
  mixed<__half, float, float>("half to float", CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  mixed<__nv_bfloat16, __nv_bfloat16, float>("bfloat16", CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
  mixed<signed char, int, int>("int8", CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I);
  mixed<signed char, float, float>("int8 to float", CUDA_R_8I, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  mixed<float, float, float>("tf32", CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32);
  mixed<double, double, double>("double", CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F);
  mixed<float2, float2, float2>("complex", CUDA_C_32F, CUDA_C_32F, CUBLAS_COMPUTE_32F);
  typed();
  precision();
  factorizations();
  streams();
  return cublasDestroy(h);
}
