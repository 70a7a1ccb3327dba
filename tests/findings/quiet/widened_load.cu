// The compiler loads a whole row for two of its fields, while other threads write a third.

struct alignas(16) Words { unsigned a, b, c, d; };
struct alignas(4) Bytes { unsigned char a, b, c, d; };

template <class Row> __global__ void spread(Row *rows, unsigned *out) {
  unsigned first = rows->a, third = rows->c;
  rows[threadIdx.x].d = first + threadIdx.x + 1;
  out[threadIdx.x] = third;
}

template <class Row> void run() {
  Row *rows;
  unsigned *out;
  cudaMalloc(&rows, 64 * sizeof *rows);
  cudaMalloc(&out, 64 * sizeof *out);
  cudaMemset(rows, 0, 64 * sizeof *rows);
  spread<<<1, 64>>>(rows, out);
  cudaFree(rows);
  cudaFree(out);
}

int main() {
  run<Words>();
  run<Bytes>();
}
