// The records are only copied after the launch, and their first member is where the host expects it.
#include <cstdio>

#ifdef __CUDA_ARCH__
typedef int Count;
#else
typedef long Count;
#endif

struct Tally { int id; Count hits; };
struct Job { int n; Tally *tallies; };

__global__ void number(Job job) {
  job.tallies[threadIdx.x].id = threadIdx.x; //~ layout-mismatch
}

int main() {
  Tally tallies[4];
  Job job{4};
  cudaMalloc(&job.tallies, sizeof tallies);
  cudaMemset(job.tallies, 0, sizeof tallies);
  number<<<1, 4>>>(job);
  cudaMemcpy(tallies, job.tallies, sizeof tallies, cudaMemcpyDeviceToHost);
  printf("%d\n", tallies[3].id);
}
