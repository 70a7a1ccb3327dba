// flags: -lcublasLt
// cuBLASLt's layouts, batches, pointer modes, epilogues and scales, and what it refuses.
#include <cublasLt.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include "operands.h"

cublasLtHandle_t lt;
const int m = 32, n = 16, k = 16, room = 2 * m * m;
const float two = 2, minus_one = -1;

struct Product {
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t layouts[4];
  int found = 9;

  Product(cudaDataType in, cudaDataType c, cudaDataType d, bool turns_a = false, cublasComputeType_t compute = CUBLAS_COMPUTE_32F, cudaDataType scale = CUDA_R_32F) {
    cublasLtMatmulDescCreate(&operation, compute, scale);
    set(CUBLASLT_MATMUL_DESC_TRANSA, int(turns_a));
    cublasLtMatrixLayoutCreate(layouts, in, turns_a ? k : m, turns_a ? m : k, m);
    cublasLtMatrixLayoutCreate(layouts + 1, in, k, n, k);
    cublasLtMatrixLayoutCreate(layouts + 2, c, m, n, m);
    cublasLtMatrixLayoutCreate(layouts + 3, d, m, n, m);
  }
  Product() : Product(CUDA_R_32F, CUDA_R_32F, CUDA_R_32F) {}
  ~Product() {
    for (auto layout : layouts) cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulDescDestroy(operation);
  }

  template <class T> Product &set(cublasLtMatmulDescAttributes_t attribute, T value) {
    if (int status = cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value)) printf("attribute %d: %d\n", attribute, status);
    return *this;
  }
  template <class T> Product &set(const char *matrices, cublasLtMatrixLayoutAttribute_t attribute, T value) {
    for (; *matrices; matrices++) cublasLtMatrixLayoutSetAttribute(layouts[*matrices - 'A'], attribute, &value, sizeof value);
    return *this;
  }

  template <class D> void run(const char *what, const void *a, const void *b, const void *c, Buffer<D> &d, const void *alpha = &two, const void *beta = &minus_one, double scale = 10) {
    static Buffer<char> workspace(1 << 22);
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace.size, sizeof(size_t));
    cublasLtMatmulHeuristicResult_t result;
    const int searched = cublasLtMatmulAlgoGetHeuristic(lt, operation, layouts[0], layouts[1], layouts[2], layouts[3], preference, 1, &result, &found);
    cublasLtMatmulPreferenceDestroy(preference);
    printf("%d ", searched);
    cudaMemset(d, 0, d.bytes());
    show(what, cublasLtMatmul(lt, operation, alpha, a, layouts[0], b, layouts[1], beta, c, layouts[2], d, layouts[3], searched ? nullptr : &result.algo, workspace, workspace.size, 0), d, scale);
  }
};

void layouts() {
  Operand<float> a(room), b(room), c(room), d(room), factors(room);
  Product().run("plain", a, b, c, d);
  Product().set("ABCD", CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW).run("row-major", a, b, c, d);
  Product().set("A", CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW).run("row-major A", a, b, c, d);
  Product().set("C", CUBLASLT_MATRIX_LAYOUT_LD, 0l).run("one column of C", a, b, c, d);
  Product().set("ABCD", CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2).set("BCD", CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, long(m * m)).run("batch", a, b, c, d);
  Product().set("BCD", CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2).set("BCD", CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, long(m * m)).run("A is no batch", a, b, c, d);
  Product().set(CUBLASLT_MATMUL_DESC_POINTER_MODE, 1).run("scalars on the device", a, b, c, d, factors + 4, factors + 64);
  Product().set("A", CUBLASLT_MATRIX_LAYOUT_LD, long(m - 4)).run("short leading dimension", a, b, c, d);
  Product().set("B", CUBLASLT_MATRIX_LAYOUT_ROWS, long(k - 4)).run("depths differ", a, b, c, d);
  Product().set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS).run("no bias", a, b, c, d);
  Product().set("ABCD", CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW).set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU).run("row-major ReLU", a, b, c, d);
  Product().set("ABCD", CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW).set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS).set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, factors.data).run("row-major bias", a, b, c, d);
  Product().set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, factors.data).run("a bias with no epilogue", a, b, c, d);
  Product().set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU).set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, factors.data).run("a bias with ReLU", a, b, c, d);
  Product().set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, factors.data).run("a needless auxiliary matrix", a, b, c, d);
  Product().set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, factors + 4).run("scaled floats", a, b, c, d);
  Product().set(CUBLASLT_MATMUL_DESC_TRANSB, 0l);

  Product product;
  long value = 0;
  size_t size = 0;
  STATUS(cublasLtMatrixLayoutGetAttribute(product.layouts[1], CUBLASLT_MATRIX_LAYOUT_LD, &value, sizeof value, &size));
  printf("%ld in %zu bytes\n", value, size);
  STATUS(cublasLtMatmulDescGetAttribute(product.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, nullptr, 0, &size));
  printf("%zu bytes\n", size);

  cublasLtMatrixTransformDescOpaque_t transform;
  cublasLtMatrixTransformDescInit(&transform, CUDA_R_32F);
  product.set("D", CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  show("transform", cublasLtMatrixTransform(lt, &transform, &two, a, product.layouts[0], &minus_one, c, product.layouts[2], d, product.layouts[3], 0), d);
}

template <class T> void epilogues(cudaDataType type) {
  Operand<T> a(room), b(room), c(room), d(room), bias(m), aux(room);
  Buffer<unsigned char> mask(128 / 8 * n);
  const float small_alpha = 0.125f, zero = 0;
  for (int epilogue : {2, 4, 6, 130, 134, 136, 152, 32, 36, 160, 164, 192, 208, 256, 512}) {
    const bool has_mask = epilogue & 10;
    Product product(type, type, type);
    product.set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    if (epilogue & (4 | 16 | 768)) product.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data);
    if (epilogue & 128) {
      product.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, has_mask ? (void *)mask.data : aux.data);
      product.set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, has_mask ? 128l : m + 8l);
    }
    if (epilogue == 512) product.set(CUBLASLT_MATMUL_DESC_TRANSB, 1);
    // GELU in a narrow type is too coarse for a summary.
    if (epilogue & 96 && sizeof(T) == 2) continue;
    printf("%d: ", epilogue);
    product.run("epilogue", a, b, c, d, &small_alpha, epilogue & (8 | 64 | 768) ? &zero : &minus_one, epilogue & 96 ? 0.5 : 10);
    if (epilogue & 128) has_mask ? show("  mask", 0, mask) : show("  aux", 0, aux);
    if (epilogue & (16 | 768)) show("  bias", 0, bias, epilogue & 96 ? 0.5 : 10);
    cudaMemcpy(bias, c, bias.bytes(), cudaMemcpyDeviceToDevice);
  }
}

void narrow() {
  const auto E4M3 = CUDA_R_8F_E4M3, BF16 = CUDA_R_16BF;
  Operand<__nv_fp8_e4m3> a(room), b(room), d8(room);
  Operand<__nv_bfloat16> c(room), d(room);
  Operand<float> scales({0.5f, 0, 0, 0, 0.25f, 0, 0, 0, 64, 0, 0, 0}), vectors(room), wide(room);
  Buffer<float> maximum(1);
  Product(E4M3, BF16, BF16, true).set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales.data).set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales + 4)
      .set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS).set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, c.data).run("fp8", a, b, c, d);
  Product(E4M3, BF16, E4M3, true).set(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, scales + 8).set(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, maximum.data).run("to fp8", a, b, c, d8);
  show("  maximum", 0, maximum);
  Product(E4M3, CUDA_R_32F, CUDA_R_32F, true).set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, vectors.data).set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, vectors + 64)
      .set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, 3).set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, 3).run("scaled by rows", a, b, vectors, wide);
  Product(E4M3, BF16, BF16).run("fp8 not transposed", a, b, c, d);
  Product(CUDA_R_8F_E5M2, BF16, BF16, true).run("both e5m2", a, b, c, d);
  Product(BF16, CUDA_R_32F, CUDA_R_32F).run("bfloat16 to float", c, c, vectors, wide);
  Product(BF16, BF16, CUDA_R_32F).run("C and D differ", c, c, c, wide);
  Product(BF16, BF16, BF16, false, CUBLAS_COMPUTE_32F_FAST_TF32).run("bfloat16 with tf32", c, c, c, d);
  Product(BF16, BF16, BF16, false, CUBLAS_COMPUTE_32F, BF16).run("scale type", c, c, c, d);

  Operand<signed char> x(room), y(room), z(room);
  Operand<int> old(room), sums(room);
  const int three = 3;
  Product(CUDA_R_8I, CUDA_R_32I, CUDA_R_32I, true, CUBLAS_COMPUTE_32I, CUDA_R_32I).run("int8", x, y, old, sums, &three, &three);
  const float factor = 2.5f;
  Product(CUDA_R_8I, CUDA_R_8I, CUDA_R_8I, true, CUBLAS_COMPUTE_32I).run("to int8", x, y, x, z, &factor);
  for (int mode : {2, 3, 4}) {
    Product(CUDA_R_8I, CUDA_R_8I, CUDA_R_8I, true, CUBLAS_COMPUTE_32I).set(CUBLASLT_MATMUL_DESC_POINTER_MODE, mode).run("int8 by rows", x, y, x, z, vectors, mode == 4 ? &two : vectors + 64);
    Product(BF16, BF16, BF16).set(CUBLASLT_MATMUL_DESC_POINTER_MODE, mode).run("bfloat16 by rows", c, c, c, d, vectors, mode == 4 ? &two : vectors + 64);
    Product().set(CUBLASLT_MATMUL_DESC_POINTER_MODE, mode).run("float by rows", vectors, vectors, vectors, wide, vectors, mode == 4 ? &two : vectors + 64);
  }
  Operand<float2> p(room), q(room);
  const float2 alpha = {1, 2};
  Product(CUDA_C_32F, CUDA_C_32F, CUDA_C_32F, true, CUBLAS_COMPUTE_32F, CUDA_C_32F).set(CUBLASLT_MATMUL_DESC_TRANSA, 2).run("complex", p, p, p, q, &alpha, &alpha);
}

int main() {
  cublasLtCreate(&lt);
  layouts();
  epilogues<float>(CUDA_R_32F);
  epilogues<__nv_bfloat16>(CUDA_R_16BF);
  narrow();
  return cublasLtDestroy(lt);
}
