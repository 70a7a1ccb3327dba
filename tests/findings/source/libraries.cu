// flags: -lcublas -lcublasLt -lcufft -lcurand -lcusolver -lcusparse
// runs: refused stride small batch freed host mode unwritten moved aliased race reader managed graph bias bins random pivots workspace index
// Mistakes in calls to the math libraries. Each is found at the call.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include "../common.h"

const auto N = CUBLAS_OP_N;
const int n = 8;
const float one = 1, zero = 0;

__global__ void clear(float *p) { p[threadIdx.x] = 0; }
__global__ void halve(const float *p, float *out) { out[threadIdx.x] = p[threadIdx.x] / 2; } //~ stream-race

void short_bias(float *a, float *b, float *c) {
  cublasLtHandle_t lt;
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t layout;
  const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
  const float *bias = zeros<float>(n - 1);
  cublasLtCreate(&lt);
  cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
  cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
  cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, n, n, n);
  cublasLtMatmul(lt, operation, &one, a, layout, b, layout, &zero, c, layout, c, layout, nullptr, nullptr, 0, 0); //~ out-of-bounds
}

void one_based_columns(float *values, float *x, float *y) {
  cusparseHandle_t sparse;
  cusparseSpMatDescr_t matrix;
  cusparseDnVecDescr_t in, out;
  cusparseCreate(&sparse);
  cusparseCreateCsr(&matrix, n, n, n, counting<int>(n + 1), counting<int>(n, 1), values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
  cusparseCreateDnVec(&in, n, x, CUDA_R_32F), cusparseCreateDnVec(&out, n, y, CUDA_R_32F);
  cusparseSpMV(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, in, &zero, out, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, zeros<char>(1024)); //~ out-of-bounds
}

int main(int argc, char **argv) {
  cublasHandle_t h;
  cusolverDnHandle_t solver;
  cudaStream_t first, second;
  cublasCreate(&h), cusolverDnCreate(&solver);
  float *a = counting<float>(n * n), *b = counting<float>(n * n), *c = unwritten<float>(n * n), host[n * n] = {};
  cudaStreamCreate(&first), cudaStreamCreate(&second);
  RUN("refused") cublasSgemm(h, N, N, n, n, n, &one, a, n - 1, b, n, &zero, c, n); //~ api-error
  RUN("stride") cublasSgemm(h, N, N, n, n, n, &one, a, n, b, n + 1, &zero, c, n); //~ out-of-bounds
  RUN("small") cublasSgemv(h, N, n, n, &one, a, n, b, 1, &zero, unwritten<float>(n - 1), 1); //~ out-of-bounds
  RUN("batch") cublasSgemmStridedBatched(h, N, N, 4, 4, 4, &one, a, 4, 16, b, 4, 16, &zero, c, 4, 1 << 26, 2); //~ out-of-bounds
  RUN("freed") {
    cudaFree(a);
    cublasSaxpy(h, n, &one, a, 1, b, 1); //~ use-after-free
  }
  RUN("host") cublasSaxpy(h, n, &one, host, 1, b, 1); //~ host-pointer-to-kernel
  RUN("mode") cublasSscal(h, n, a, b, 1); //~ device-pointer-on-host
  RUN("unwritten") cublasSgemm(h, N, N, n, n, n, &one, a, n, b, n, &one, c, n); //~ uninitialized-global
  RUN("moved") {
    clear<<<1, 4>>>(c);
    cublasScopy(h, n, c, 1, a, 2);
    cublasSasum(h, 4, a, 2, host);
    cublasSasum(h, n, a + 1, 2, host);
    cublasSasum(h, 5, a, 2, host); //~ uninitialized-global
  }
  RUN("aliased") cublasSgemm(h, N, N, n, n, n, &one, a, n, b, n, &zero, a, n); //~ global-race
  RUN("race") {
    clear<<<1, n * n, 0, first>>>(a);
    drain(first), cublasSetStream(h, second);
    cublasSgemm(h, N, N, n, n, n, &one, a, n, b, n, &zero, c, n); //~ stream-race
  }
  RUN("reader") {
    cublasSetStream(h, first), cublasSscal(h, n, &one, a, 1);
    drain(first);
    halve<<<1, n, 0, second>>>(a, c);
  }
  RUN("managed") {
    cudaMallocManaged(&c, n * sizeof(float));
    cublasScopy(h, n, a, 1, c, 1);
    host[0] = c[1]; //~ stream-race
  }
  RUN("graph") {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal), cublasSetStream(h, first);
    cublasSscal(h, n, &one, b, 1); //~ use-after-free
    cudaStreamEndCapture(first, &graph), cudaGraphInstantiate(&executable, graph);
    cudaFree(b);
    cudaGraphLaunch(executable, first);
  }
  RUN("bias") short_bias(a, b, c);
  RUN("bins") {
    cufftHandle plan;
    cufftPlan1d(&plan, n, CUFFT_R2C, 1);
    cufftExecR2C(plan, a, unwritten<cufftComplex>(n / 2)); //~ out-of-bounds
  }
  RUN("random") {
    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    curandGenerateUniform(generator, c, n * n * sizeof(float)); //~ out-of-bounds
  }
  RUN("pivots") cusolverDnSgetrs(solver, N, n, 1, a, n, counting<int>(n), b, n, zeros<int>(1)); //~ out-of-bounds
  RUN("workspace") {
    int size;
    cusolverDnSgetrf_bufferSize(solver, n, n, a, n, &size);
    cusolverDnSgetrf(solver, n, n, a, n, (float *)unwritten<char>(size), zeros<int>(n), zeros<int>(1)); //~ out-of-bounds
  }
  RUN("index") one_based_columns(a, b, c);
  cudaDeviceSynchronize();
}
