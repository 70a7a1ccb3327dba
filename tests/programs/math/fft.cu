// flags: -lcufft
// cuFFT's ranks, layouts and types, in place and out of place, and what it refuses.
#include <cuda_fp16.h>
#include <cufftXt.h>

#include "operands.h"

const int room = 2048;

// A real transform there and back, for which the complex data are symmetric as they must be.
void round_trip(const char *what, cufftHandle forward, cufftHandle inverse) {
  Operand<double> x(room), y(room);
  Operand<double2> bins(room);
  show(what, cufftExecD2Z(forward, x, bins), bins);
  show("  back", cufftExecZ2D(inverse, bins, y), y);
  cufftDestroy(forward), cufftDestroy(inverse);
}

int main() {
  cufftHandle plan, inverse;
  for (int n : {1, 2, 15, 64, 67, 210}) {
    Operand<float2> x(3 * n), y(3 * n);
    cufftPlan1d(&plan, n, CUFFT_C2C, 3);
    show("complex", cufftExecC2C(plan, x, y, CUFFT_FORWARD), y, 0.1);
    show("  inverse in place", cufftExecC2C(plan, x, x, CUFFT_INVERSE), x, 0.1);
    cufftDestroy(plan);
  }
  cufftPlan1d(&plan, 9, CUFFT_D2Z, 4), cufftPlan1d(&inverse, 9, CUFFT_Z2D, 4);
  round_trip("odd", plan, inverse);
  cufftPlan2d(&plan, 5, 6, CUFFT_D2Z), cufftPlan2d(&inverse, 5, 6, CUFFT_Z2D);
  round_trip("2D", plan, inverse);
  cufftPlan3d(&plan, 3, 4, 7, CUFFT_D2Z), cufftPlan3d(&inverse, 3, 4, 7, CUFFT_Z2D);
  round_trip("3D", plan, inverse);
  int sizes[] = {3, 4, 6}, real[] = {4, 5, 8}, half[] = {3, 6, 5};
  for (int rank : {1, 2, 3}) {
    const int skip = 3 - rank;
    cufftPlanMany(&plan, rank, sizes + skip, real + skip, 2, 400, half + skip, 3, 300, CUFFT_D2Z, 2);
    cufftPlanMany(&inverse, rank, sizes + skip, half + skip, 3, 300, real + skip, 2, 400, CUFFT_Z2D, 2);
    round_trip("embedded", plan, inverse);

    // In place, each real row is padded, and what the padding ends up with is not specified.
    const int rows = 2 * (rank > 1 ? 4 : 1) * (rank > 2 ? 3 : 1);
    Operand<float> x(rows * 8);
    cufftPlanMany(&plan, rank, sizes + skip, nullptr, 1, 0, nullptr, 1, 0, CUFFT_R2C, 2);
    cufftPlanMany(&inverse, rank, sizes + skip, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2R, 2);
    show("in place", cufftExecR2C(plan, x, (float2 *)x.data), x, 1);
    const int status = cufftExecC2R(inverse, (float2 *)x.data, x);
    cudaMemset2D(x + 6, 32, 0, 8, rows);
    show("  back", status, x, 1);
    cufftDestroy(plan), cufftDestroy(inverse);
  }

  Operand<double2> x(room), y(room);
  cufftPlanMany(&plan, 1, sizes + 2, sizes + 2, 5, 1, sizes + 2, 5, 1, CUFFT_Z2Z, 5);
  show("columns in place", cufftExecZ2Z(plan, x, x, CUFFT_FORWARD), x);
  cufftDestroy(plan);

  long long wide[] = {4, 6}, four = 4;
  size_t size;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cufftCreate(&plan), cufftSetAutoAllocation(plan, 0);
  STATUS(cufftExecZ2Z(plan, x, y, CUFFT_FORWARD));
  STATUS(cufftXtMakePlanMany(plan, 2, wide, wide, 1, 30, CUDA_C_64F, wide, 2, 50, CUDA_C_64F, 3, &size, CUDA_C_64F));
  Buffer<char> area(size + 1);
  cufftSetWorkArea(plan, area), cufftSetStream(plan, stream);
  show("extended", cufftXtExec(plan, x, y, CUFFT_INVERSE), y);
  STATUS(cufftExecZ2Z(plan, x, y, 0));
  STATUS(cufftMakePlan1d(plan, 8, CUFFT_C2C, 1, &size));
  STATUS(cufftDestroy(plan));
  STATUS(cufftDestroy(plan));
  STATUS(cufftExecZ2Z(plan, x, y, CUFFT_FORWARD));

  Operand<__half> narrow(16), result(16);
  cufftCreate(&plan);
  cufftXtMakePlanMany(plan, 1, &four, nullptr, 1, 0, CUDA_C_16F, nullptr, 1, 0, CUDA_C_16F, 2, &size, CUDA_C_16F);
  show("half", cufftXtExec(plan, narrow, result, CUFFT_FORWARD), result);
  cufftCreate(&plan);
  STATUS(cufftXtMakePlanMany(plan, 2, wide, nullptr, 1, 0, CUDA_C_16F, nullptr, 1, 0, CUDA_C_16F, 2, &size, CUDA_C_16F));
  STATUS(cufftPlan1d(&plan, 0, CUFFT_C2C, 1));
  STATUS(cufftPlan1d(&plan, 8, CUFFT_C2C, 0));
  STATUS(cufftPlan1d(&plan, 8, cufftType(5), 1));
  STATUS(cufftPlanMany(&plan, 0, sizes, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&plan, 1, sizes, sizes, 0, 3, sizes, 1, 3, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&plan, 1, sizes, sizes, 1, 0, sizes, 1, 3, CUFFT_C2C, 2));
  STATUS(cufftPlanMany(&plan, 2, real, sizes, 1, 99, real, 1, 99, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&plan, 1, sizes, sizes, 1, 0, sizes, 1, 0, CUFFT_C2C, 1));
  cufftPlan1d(&plan, 8, CUFFT_R2C, 1);
  STATUS(cufftExecR2C(plan, (float *)x.data + 1, (float2 *)y.data));
  return cudaDeviceSynchronize();
}
