// CUB's prefix sum, whose blocks wait for each other, against std::partial_sum.
#include <cub/device/device_scan.cuh>
#include <numeric>

#include "race.h"

int main() {
  const int n = 1 << 24;
  std::vector<unsigned> terms(n), sums(n);
  for (int i = 0; i < n; i++) terms[i] = mix(i);
  unsigned *in = upload(terms), *out = upload(sums);
  size_t bytes = 0;
  cub::DeviceScan::InclusiveSum(nullptr, bytes, in, out, n);
  char *scratch = upload(std::vector<char>(bytes));
  auto device = [&] { cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, n); };
  return race(out, device, sums, [&] { std::partial_sum(terms.begin(), terms.end(), sums.begin()); });
}
