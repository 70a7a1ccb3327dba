// flags: -gencode arch=compute_90a,code=compute_90a
// PTX for one GPU's own features, with no machine code, is assembled for that very target.
__device__ int result;
__global__ void store(int value) { result = value; }

int main() {
  store<<<1, 1>>>(7);
  return cudaDeviceSynchronize();
}
