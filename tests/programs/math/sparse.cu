// flags: -lcusparse -Wno-deprecated-declarations
// cuSPARSE's products, solves and conversions in each format, and what it refuses.
#include <cusparse.h>

#include "operands.h"

cusparseHandle_t h;
void *buffer;
size_t size;
const auto N = CUSPARSE_OPERATION_NON_TRANSPOSE, T = CUSPARSE_OPERATION_TRANSPOSE, C = CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
const auto I32 = CUSPARSE_INDEX_32I;
const auto ZERO = CUSPARSE_INDEX_BASE_ZERO;
const auto F32 = CUDA_R_32F;
const int n = 8, ld = 10;

template <class E> struct Dense : Operand<E> {
  cusparseDnMatDescr_t matrix;
  cusparseDnVecDescr_t vector;
  Dense(cudaDataType type, int rows, int columns, cusparseOrder_t order = CUSPARSE_ORDER_COL, bool is_dominant = false) : Operand<E>(ld * ld, is_dominant ? ld : 0) {
    cusparseCreateDnMat(&matrix, rows, columns, ld, *this, type, order);
    cusparseCreateDnVec(&vector, rows, *this, type);
  }
  ~Dense() { cusparseDestroyDnMat(matrix), cusparseDestroyDnVec(vector); }
};

// The elements of a random matrix that are not zero.
template <class E, class Index> struct Sparse {
  Buffer<Index> first{ld * ld}, second{ld * ld};
  Buffer<E> values{ld * ld};
  cusparseSpMatDescr_t matrix;
  int64_t rows, columns, count;

  Sparse(cudaDataType type, cusparseFormat_t format, int m, int k, cusparseIndexBase_t base = ZERO) {
    const auto index = sizeof(Index) == 4 ? I32 : CUSPARSE_INDEX_64I;
    Dense<E> source(type, m, k, CUSPARSE_ORDER_ROW, true);
    if (format == CUSPARSE_FORMAT_CSR) cusparseCreateCsr(&matrix, m, k, 0, first, nullptr, nullptr, index, index, base, type);
    if (format == CUSPARSE_FORMAT_CSC) cusparseCreateCsc(&matrix, m, k, 0, first, nullptr, nullptr, index, index, base, type);
    if (format == CUSPARSE_FORMAT_COO) cusparseCreateCoo(&matrix, m, k, 0, nullptr, nullptr, nullptr, index, base, type);
    cusparseDenseToSparse_bufferSize(h, source.matrix, matrix, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, &size);
    cusparseDenseToSparse_analysis(h, source.matrix, matrix, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, buffer);
    cusparseSpMatGetSize(matrix, &rows, &columns, &count);
    (format == CUSPARSE_FORMAT_CSR ? cusparseCsrSetPointers : format == CUSPARSE_FORMAT_CSC ? cusparseCscSetPointers : cusparseCooSetPointers)(matrix, first, second, values);
    cusparseDenseToSparse_convert(h, source.matrix, matrix, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, buffer);
  }
  ~Sparse() { cusparseDestroySpMat(matrix); }
  void show_all(const char *what, int status) { show(what, status, first), show("  indices", int(count), second), show("  values", 0, values); }
};

template <class E, class Index> void products(cudaDataType type, cusparseFormat_t format, cusparseIndexBase_t base, cusparseOperation_t turn) {
  const E alpha = number<E>(2, 1), beta = number<E>(-1, 2);
  Sparse<E, Index> a(type, format, 5, n, base);
  a.show_all("compressed", format);
  Dense<E> expanded(type, 5, n);
  show("expanded", cusparseSparseToDense(h, a.matrix, expanded.matrix, CUSPARSE_SPARSETODENSE_ALG_DEFAULT, buffer), expanded);
  for (auto op : {N, turn}) {
    const int m = op == N ? 5 : n, k = op == N ? n : 5;
    const auto order = op == N ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL;
    Dense<E> x(type, k, 1), y(type, m, 1), b(type, 3, k, order), c(type, m, 3, order);
    cusparseSpMV_bufferSize(h, op, &alpha, a.matrix, x.vector, &beta, y.vector, type, CUSPARSE_SPMV_ALG_DEFAULT, &size);
    show("SpMV", cusparseSpMV(h, op, &alpha, a.matrix, x.vector, &beta, y.vector, type, CUSPARSE_SPMV_ALG_DEFAULT, buffer), y);
    cusparseSpMM_bufferSize(h, op, T, &alpha, a.matrix, b.matrix, &beta, c.matrix, type, CUSPARSE_SPMM_ALG_DEFAULT, &size);
    show("SpMM", cusparseSpMM(h, op, T, &alpha, a.matrix, b.matrix, &beta, c.matrix, type, CUSPARSE_SPMM_ALG_DEFAULT, buffer), c);
  }
}

void solves() {
  const float alpha = 2;
  for (int fill : {0, 1}) for (auto op : {N, T}) {
    Sparse<float, int> a(F32, op == N ? CUSPARSE_FORMAT_CSR : CUSPARSE_FORMAT_COO, 5, 5);
    int is_unit = fill == (op == N);
    cusparseSpMatSetAttribute(a.matrix, CUSPARSE_SPMAT_FILL_MODE, &fill, 4), cusparseSpMatSetAttribute(a.matrix, CUSPARSE_SPMAT_DIAG_TYPE, &is_unit, 4);
    Dense<float> b(F32, 5, 3), x(F32, 5, 3);
    cusparseSpSVDescr_t one;
    cusparseSpSV_createDescr(&one);
    cusparseSpSV_bufferSize(h, op, &alpha, a.matrix, b.vector, x.vector, F32, CUSPARSE_SPSV_ALG_DEFAULT, one, &size);
    cusparseSpSV_analysis(h, op, &alpha, a.matrix, b.vector, x.vector, F32, CUSPARSE_SPSV_ALG_DEFAULT, one, buffer);
    show("SpSV", cusparseSpSV_solve(h, op, &alpha, a.matrix, b.vector, x.vector, F32, CUSPARSE_SPSV_ALG_DEFAULT, one), x);
    cusparseSpSV_destroyDescr(one);
    cusparseSpSMDescr_t many;
    cusparseSpSM_createDescr(&many);
    cusparseSpSM_bufferSize(h, op, N, &alpha, a.matrix, b.matrix, x.matrix, F32, CUSPARSE_SPSM_ALG_DEFAULT, many, &size);
    cusparseSpSM_analysis(h, op, N, &alpha, a.matrix, b.matrix, x.matrix, F32, CUSPARSE_SPSM_ALG_DEFAULT, many, buffer);
    show("SpSM", cusparseSpSM_solve(h, op, N, &alpha, a.matrix, b.matrix, x.matrix, F32, CUSPARSE_SPSM_ALG_DEFAULT, many), x);
    cusparseSpSM_destroyDescr(many);
  }
}

void sparse_results() {
  const float alpha = 2, beta = -1, zero = 0;
  Sparse<float, int> a(F32, CUSPARSE_FORMAT_CSR, 5, n), b(F32, CUSPARSE_FORMAT_CSR, n, 3), c(F32, CUSPARSE_FORMAT_CSR, 5, 3);
  Dense<float> left(F32, 5, 4), right(F32, n, 4, CUSPARSE_ORDER_ROW);
  cusparseSDDMM_bufferSize(h, N, T, &alpha, left.matrix, right.matrix, &beta, a.matrix, F32, CUSPARSE_SDDMM_ALG_DEFAULT, &size);
  cusparseSDDMM_preprocess(h, N, T, &alpha, left.matrix, right.matrix, &beta, a.matrix, F32, CUSPARSE_SDDMM_ALG_DEFAULT, buffer);
  show("SDDMM", cusparseSDDMM(h, N, T, &alpha, left.matrix, right.matrix, &beta, a.matrix, F32, CUSPARSE_SDDMM_ALG_DEFAULT, buffer), a.values);

  cusparseSpGEMMDescr_t product;
  cusparseSpGEMM_createDescr(&product);
  cusparseDestroySpMat(c.matrix);
  cusparseCreateCsr(&c.matrix, 5, 3, 0, c.first, nullptr, nullptr, I32, I32, ZERO, F32);
  void *other = (char *)buffer + (1 << 23);
  for (void *given : {(void *)nullptr, buffer})
    cusparseSpGEMM_workEstimation(h, N, N, &alpha, a.matrix, b.matrix, &zero, c.matrix, F32, CUSPARSE_SPGEMM_DEFAULT, product, &size, given);
  for (void *given : {(void *)nullptr, other})
    cusparseSpGEMM_compute(h, N, N, &alpha, a.matrix, b.matrix, &zero, c.matrix, F32, CUSPARSE_SPGEMM_DEFAULT, product, &size, given);
  cusparseSpMatGetSize(c.matrix, &c.rows, &c.columns, &c.count);
  cusparseCsrSetPointers(c.matrix, c.first, c.second, c.values);
  c.show_all("SpGEMM", cusparseSpGEMM_copy(h, N, N, &alpha, a.matrix, b.matrix, &zero, c.matrix, F32, CUSPARSE_SPGEMM_DEFAULT, product));
  cusparseSpGEMM_destroyDescr(product);

  cusparseCsr2cscEx2_bufferSize(h, 5, n, a.count, a.values, a.first, a.second, b.values, b.first, b.second, F32, CUSPARSE_ACTION_NUMERIC, ZERO, CUSPARSE_CSR2CSC_ALG1, &size);
  b.show_all("to CSC", cusparseCsr2cscEx2(h, 5, n, a.count, a.values, a.first, a.second, b.values, b.first, b.second, F32, CUSPARSE_ACTION_NUMERIC, ZERO, CUSPARSE_CSR2CSC_ALG1, buffer));
  Buffer<int> rows(a.count), offsets(6), permutation(a.count);
  show("to COO", cusparseXcsr2coo(h, a.first, a.count, 5, rows, ZERO), rows);
  show("to CSR", cusparseXcoo2csr(h, rows, a.count, 5, offsets, ZERO), offsets);
  cusparseCreateIdentityPermutation(h, a.count, permutation);
  cusparseXcoosort_bufferSizeExt(h, 5, n, a.count, rows, a.second, &size);
  show("by column", cusparseXcoosortByColumn(h, 5, n, a.count, rows, a.second, permutation, buffer), permutation);
  show("by row", cusparseXcoosortByRow(h, 5, n, a.count, rows, a.second, permutation, buffer), permutation);
  Operand<int> starts({0, 3, 5}), columns({2, 0, 1, 3, 1}), order({10, 11, 12, 13, 14});
  cusparseMatDescr_t properties;
  cusparseCreateMatDescr(&properties);
  show("sorted CSR", cusparseXcsrsort(h, 2, 4, 5, properties, starts, columns, order, buffer), order);
  cusparseDestroyMatDescr(properties);
}

void vectors_and_statuses() {
  Operand<int> indices({1, 4, 6});
  Operand<float> values(3);
  Dense<float> y(F32, n, 1), short_y(F32, 3, 1);
  const float alpha = 2, beta = -1;
  float result;
  cusparseSpVecDescr_t x;
  cusparseCreateSpVec(&x, n, 3, indices, values, I32, ZERO, F32);
  show("Axpby", cusparseAxpby(h, &alpha, x, &beta, y.vector), y);
  cusparseSpVV(h, N, x, y.vector, &result, F32, buffer);
  printf("SpVV: %g\n", result);
  show("Gather", cusparseGather(h, y.vector, x), values);
  cudaMemset(y, 0, y.bytes());
  show("Scatter", cusparseScatter(h, x, y.vector), y);
  cusparseDestroySpVec(x);

  for (int status = 0; status <= 12; status++)
    printf("%s: %s\n", cusparseGetErrorName(cusparseStatus_t(status)), cusparseGetErrorString(cusparseStatus_t(status)));
  Sparse<float, int> a(F32, CUSPARSE_FORMAT_CSR, n, n);
  cusparseDnMatDescr_t dense;
  STATUS(cusparseSpMV(h, N, &alpha, a.matrix, y.vector, &beta, short_y.vector, F32, CUSPARSE_SPMV_ALG_DEFAULT, buffer));
  STATUS(cusparseSpMV(h, N, &alpha, a.matrix, y.vector, &beta, y.vector, CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, buffer));
  STATUS(cusparseSpMV(nullptr, N, &alpha, a.matrix, y.vector, &beta, y.vector, F32, CUSPARSE_SPMV_ALG_DEFAULT, buffer));
  STATUS(cusparseCreateDnMat(&dense, 4, 4, 3, y, F32, CUSPARSE_ORDER_COL));
  STATUS(cusparseCreateDnMat(&dense, -1, 4, 4, y, F32, CUSPARSE_ORDER_COL));
}

int main() {
  cusparseCreate(&h);
  cudaMalloc(&buffer, 1 << 24);
  for (auto format : {CUSPARSE_FORMAT_CSR, CUSPARSE_FORMAT_CSC, CUSPARSE_FORMAT_COO}) {
    products<float, int>(F32, format, ZERO, T);
    products<double2, int64_t>(CUDA_C_64F, format, CUSPARSE_INDEX_BASE_ONE, format == CUSPARSE_FORMAT_CSC ? T : C);
  }
  solves();
  sparse_results();
  vectors_and_statuses();
  return cusparseDestroy(h);
}
