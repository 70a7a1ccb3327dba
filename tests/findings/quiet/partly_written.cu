// Memory of which a correct program writes only a part. It fails if it sees other values than a GPU gives.
#include <csignal>
#include <mma.h>
#include "../common.h"

using namespace nvcuda;

struct Record { unsigned char kind; double result; };
struct Table { int *cells; int count; };

__global__ void weigh(Record *records) { records[threadIdx.x].result = records[threadIdx.x].kind * 2; }
__global__ void add_up(const Table *table, int *sum) { if (threadIdx.x < table->count) atomicAdd(sum, table->cells[threadIdx.x]); }
__global__ void number(Record *out) { out[threadIdx.x].result = out[threadIdx.x].kind = threadIdx.x; }
__global__ void select(const int *in, int least, int *list, int *count) {
  if (in[threadIdx.x] >= least) list[atomicAdd(count, 1)] = 1;
}

// Five rows of `a` and three columns of `b` are in use.
template <class In, class Sum> __global__ void padded_tile(Sum *out) {
  __shared__ __align__(32) In left[16][16], right[16][16];
  __shared__ __align__(32) Sum sums[16][16];
  for (int i = threadIdx.x; i < 5 * 16; i += 32) left[i / 16][i % 16] = 1;
  for (int i = threadIdx.x; i < 16 * 3; i += 32) right[i / 3][i % 3] = 2;
  __syncwarp();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, In, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, In, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Sum> c;
  wmma::fill_fragment(c, 0);
  wmma::load_matrix_sync(a, left[0], 16);
  wmma::load_matrix_sync(b, right[0], 16);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(sums[0], c, 16, wmma::mem_row_major);
  __syncwarp();
  if (threadIdx.x < 15) out[threadIdx.x] = sums[threadIdx.x / 3][threadIdx.x % 3];
}

__global__ void mark(unsigned *mask) {
  unsigned bit = 1u << threadIdx.x % 32;
  if (threadIdx.x % 3) atomicOr(mask + threadIdx.x / 32, bit);
  else atomicAnd(mask + threadIdx.x / 32, ~bit);
}
__global__ void count_marks(const unsigned *mask, int *out) { *out = __popc(mask[0]) + __popc(mask[1] & 0x1fff); }

void expect(bool holds) { if (!holds) exit(1); }

int main() {
  Record *records, copies[32];
  cudaMallocManaged(&records, 1024 * sizeof(Record));
  for (int i = 0; i < 1024; i++) records[i].kind = 0xe0 + i % 16;
  weigh<<<1, 1024>>>(records);
  cudaDeviceSynchronize();
  for (int i = 0; i < 1024; i++) expect(records[i].result == 2 * (0xe0 + i % 16));

  // The runtime stores a pointer there, and the host counts from zero, and goes on after a launch.
  Table *table;
  int *sum = zeros<int>(1), host[32];
  cudaMallocManaged(&table, sizeof(Table));
  cudaMallocManaged(&table->cells, 32 * sizeof(int));
  for (int i = 0; i < 16; i++) table->cells[i] += i;
  table->count = 16;
  add_up<<<1, 32>>>(table, sum);
  cudaMemcpy(host, sum, sizeof(int), cudaMemcpyDeviceToHost);
  expect(host[0] == 120);
  cudaMallocHost(&table->cells, 32 * sizeof(int));
  for (int count = 8; count <= 32; count += 8) {
    memset(table->cells + count - 8, 0, 8 * sizeof(int));
    table->count = count;
    add_up<<<1, 32>>>(table, sum);
    cudaDeviceSynchronize();
  }

  Record *numbered = unwritten<Record>(32);
  number<<<1, 32>>>(numbered);
  cudaMemcpy(copies, numbered, sizeof copies, cudaMemcpyDeviceToHost);
  for (int least : {20, 99}) {
    int *list = unwritten<int>(32);
    select<<<1, 32>>>(counting<int>(32), least, list, zeros<int>(1));
    cudaMemcpy(host, list, sizeof host, cudaMemcpyDeviceToHost);
  }

  padded_tile<half><<<1, 32>>>(zeros<half>(15));
  padded_tile<signed char><<<1, 32>>>(zeros<int>(15));
  unsigned *mask = unwritten<unsigned>(2);
  mark<<<1, 45>>>(mask);
  count_marks<<<1, 1>>>(mask, sum);
  cudaMemcpy(host, mask, 2 * sizeof(unsigned), cudaMemcpyDeviceToHost);

  // A handler of the program's own must not get the faults of new memory.
  cudaMallocManaged(&table->cells, 32 * sizeof(int));
  signal(SIGSEGV, [](int) { _Exit(1); });
  memset(table->cells, 0, 32 * sizeof(int));
  add_up<<<1, 32>>>(table, sum);
  cudaDeviceSynchronize();
}
