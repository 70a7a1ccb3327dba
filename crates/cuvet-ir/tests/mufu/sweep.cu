// The kernels of record.cpp, which rewrites one instruction in each.
__device__ void keep(unsigned index, unsigned input, unsigned output, unsigned *outputs, unsigned *hash) {
  outputs[index] = output;
  unsigned mixed = (output ^ input * 0x85ebca6b) * 0x9e3779b1;
  atomicAdd(hash, mixed ^ mixed >> 15);
}

extern "C" __global__ void mufu(unsigned first, unsigned step, unsigned *outputs, unsigned *hash) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x, input = first + index * step, output;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=r"(output) : "r"(input));
  keep(index, input, output, outputs, hash);
}

// Each half of the input is the top of one operand. Its last bit is repeated through the rest.
extern "C" __global__ void fchk(unsigned first, unsigned step, unsigned *outputs, unsigned *hash) {
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x, input = first + index * step;
  auto operand = [](unsigned top) { return __uint_as_float(top << 16 | (top & 1) * 0xffff); };
  keep(index, input, !(operand(input >> 16) < operand(input & 0xffff)), outputs, hash);
}
