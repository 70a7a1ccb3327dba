#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>
#include <vector>
#include "check.h"

struct Pair { float *sides[2]; float *spare; };

float elided_braces() {
  float host[4] = {};
  std::array<float *, 2> p{host, on_device<float>(4)};
  Pair pair{host, host, on_device<float>(4)};
  float sum = p[0][0] + pair.sides[1][0];
  sum += p[1][0];  //~ error device-pointer-on-host
  return sum + *pair.spare;  //~ error device-pointer-on-host
}
void streams(std::ofstream &out, std::ifstream &in) {
  float *d = on_device<float>(32);
  out.write((char *)&d, sizeof d);
  out.write((char *)d, 128);  //~ error device-pointer-on-host
  in.read((char *)d, 128);  //~ error device-pointer-on-host
}
float lambdas() {
  float sum = 0;
  std::vector<float *> parts{on_device<float>(4)}, copies{new float[4]}, others{on_device<float>(4)};
  std::for_each(parts.begin(), parts.end(), [&](float *p) { sum += *p; });  //~ error device-pointer-on-host
  std::for_each(copies.begin(), copies.end(), [&](float *p) { sum += *p; });
  std::for_each(others.begin(), others.end(), [](float *p) { check(cudaFree(p)); });
  std::array<float *, 1> one{on_device<float>(4)};
  auto add = [](float so_far, float *const &p) { return so_far + p[0]; };  //~ error device-pointer-on-host
  return std::accumulate(one.begin(), one.end(), sum, add);
}
