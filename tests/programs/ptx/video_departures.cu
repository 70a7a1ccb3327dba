// levels: sass
// One form for each way in which ptxas's code for a scalar video instruction departs from the manual.
#include <cstdio>

// The instruction, its operands, and the result that the manual defines.
#define FORMS(F) \
  F("vadd.u32.u32.u32 %0.h1, %1, %2, %3;", 1, 1, 0x1234, 0x21234) \
  F("vadd.u32.u32.u32.sat %0, %1, %2;", 0xffffffff, 1, 0, 0xffffffff) \
  F("vsub.s32.s32.s32.sat %0.b0, %1, %2, %3;", 1, 2, 0, 0xff) \
  F("vshr.u32.u32.u32.sat.wrap %0.b0, %1, %2, %3;", 0x100, 0, 0, 0xff) \
  F("vadd.u32.u32.u32.max %0, %1, %2, %3;", 0x80000000, 0, 0x90000000, 0x90000000) \
  F("vsub.u32.u32.u32.min %0, %1, %2, %3;", 1, 2, 5, 0xffffffff) \
  F("vset.s32.s32.eq.min %0, %1, %2, %3;", 1, 1, 0xffffffff, 1) \
  F("vmad.u32.u32.u32.shr15 %0, %1, %2, %3;", 0x80000000, 1, 0, 0x10000) \
  F("vmad.u32.u32.u32.sat %0, %1, %2, %3;", 0, 0, 0x80000000, 0x80000000)

__global__ void evaluate(unsigned (*rows)[4]) {
#define RUN(text, a, b, c, manual) \
  asm volatile(text : "=r"((*rows)[3]) : "r"((*rows)[0]), "r"((*rows)[1]), "r"((*rows)[2])); \
  rows++;
  FORMS(RUN)
}

int main() {
#define ROW(text, a, b, c, manual) {a, b, c},
  unsigned rows[][4] = {FORMS(ROW)}, (*device)[4], row = 0;
  cudaMalloc(&device, sizeof rows);
  cudaMemcpy(device, rows, sizeof rows, cudaMemcpyHostToDevice);
  evaluate<<<1, 1>>>(device);
  cudaMemcpy(rows, device, sizeof rows, cudaMemcpyDeviceToHost);
#define SHOW(text, a, b, c, manual) printf("%s %x %x %x: %x, by the manual %x\n", text, a, b, c, rows[row++][3], manual);
  FORMS(SHOW)
}
