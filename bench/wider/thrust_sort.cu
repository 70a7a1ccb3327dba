// Thrust's radix sort against std::sort.
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include <algorithm>

#include "race.h"

int main() {
  const int n = 1 << 20;
  std::vector<unsigned> keys(n);
  for (int i = 0; i < n; i++) keys[i] = mix(i);
  unsigned *unsorted = upload(keys), *sorted = upload(keys);
  auto device = [&] {
    cudaMemcpy(sorted, unsorted, n * sizeof *sorted, cudaMemcpyDeviceToDevice);
    thrust::sort(thrust::device, sorted, sorted + n);
  };
  return race(sorted, device, keys, [&] { std::sort(keys.begin(), keys.end()); });
}
