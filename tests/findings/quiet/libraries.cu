// flags: -lcublas -lcusparse
// note: library-rounding
// Correct uses of the math libraries that leave bytes unwritten, share buffers or recover from a refusal.
#include <cublas_v2.h>
#include <cusparse.h>
#include "../common.h"

const auto N = CUBLAS_OP_N;
const int n = 8, ld = 11;
const float one = 1, zero = 0;

__global__ void double_columns(float *p) { p[blockIdx.x * ld + threadIdx.x] *= 2; }

int main() {
  cublasHandle_t h;
  cublasCreate(&h);
  float *a = counting<float>(n * n), *padded = unwritten<float>(ld * n), *triangle = unwritten<float>(n * n), host[ld * n];
  // Neither C with a beta of zero, nor padding, nor the other triangle is read.
  cublasSgemm(h, N, N, n, n, n, &one, a, n, a, n, &zero, padded, ld);
  double_columns<<<n, n>>>(padded);
  cublasSsyrk(h, CUBLAS_FILL_MODE_LOWER, N, n, n, &one, padded, ld, &zero, triangle, n);
  cublasStrsv(h, CUBLAS_FILL_MODE_LOWER, N, CUBLAS_DIAG_UNIT, n, triangle, n, a, 1);
  cudaMemcpy(host, padded, sizeof host, cudaMemcpyDeviceToHost);
  cudaMemcpy(host, triangle, n * n * sizeof(float), cudaMemcpyDeviceToHost);
  cublasScopy(h, ld * n, padded, 1, unwritten<float>(ld * n), 1);

  // Two streams write alternate rows of one matrix, and then the same values to one vector.
  cudaStream_t streams[2];
  float *same = unwritten<float>(n);
  for (int row = 0; row < 2; row++) {
    cudaStreamCreate(streams + row), cublasSetStream(h, streams[row]);
    cublasSscal(h, n, &one, padded + row, ld);
    cublasScopy(h, n, a, 1, same, 1);
  }
  cudaDeviceSynchronize();

  if (cublasGemmEx(h, N, N, n, n, n, &one, a, CUDA_R_32F, n, a, CUDA_R_32F, n, &zero, triangle, CUDA_R_32F, n, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT))
    cublasSgemm(h, N, N, n, n, n, &one, a, n, a, n, &zero, triangle, n);
  puts(cublasGetStatusName(cublasSgemv(h, N, n, n, &one, a, 1, a, 1, &zero, same, 1)));

  // A sparse matrix reads only the elements of x that its columns name.
  cusparseHandle_t sparse;
  cusparseSpMatDescr_t matrix;
  cusparseDnVecDescr_t x, y;
  cusparseCreate(&sparse);
  cusparseCreateCsr(&matrix, n, ld, n, counting<int>(n + 1), counting<int>(n), a, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
  cusparseCreateDnVec(&x, ld, padded, CUDA_R_32F), cusparseCreateDnVec(&y, n, unwritten<float>(n), CUDA_R_32F);
  cusparseSpMV(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, x, &zero, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, zeros<char>(1024));

  // Destroying the handle waits for the device.
  float *managed;
  cudaMallocManaged(&managed, n * sizeof(float));
  cublasScopy(h, n, a, 1, managed, 1);
  cublasDestroy(h);
  return managed[0] != 0;
}
