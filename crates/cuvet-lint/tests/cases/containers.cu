#include <array>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>
#include "check.h"

__global__ void clear(float *p) { p[threadIdx.x] = 0; }
struct Buffer { float *host, *device; int size; };
void elsewhere(std::vector<float *> &);

float filled_by_index(int n) {
  std::vector<float *> parts(n);
  for (int i = 0; i < n; ++i) check(cudaMalloc(&parts[i], 64 * sizeof(float)));
  float sum = parts[n - 1][0];  //~ error device-pointer-on-host
  for (float *part : parts) sum += *part;  //~ error device-pointer-on-host
  for (auto at = parts.begin(); at != parts.end(); ++at) sum += **at;  //~ error device-pointer-on-host
  for (int i = 0; i < n; ++i) check(cudaFree(parts[i]));
  return sum;
}
static std::vector<float *> on_the_host(int n) {
  std::vector<float *> parts;
  parts.reserve(n);
  for (int i = 0; i < n; ++i) parts.push_back(new float[64]);
  return parts;
}
void returned(int n) {
  auto parts = on_the_host(n);
  clear<<<1, 64>>>(parts.back());  //~ error host-pointer-to-kernel
  check(cudaFree(parts.front()));  //~ warning allocator-mismatch
  LAUNCHED();
}
void registered(int n) {
  auto parts = on_the_host(n);
  for (auto &part : parts) check(cudaHostRegister(part, 64 * sizeof(float), 0));
  clear<<<1, 64>>>(parts.at(0));
  LAUNCHED();
}
void in_structures(int n) {
  std::vector<Buffer> buffers;
  for (int i = 0; i < n; ++i) buffers.push_back({new float[64], on_device<float>(64), 64});
  for (const Buffer &buffer : buffers) clear<<<1, 64>>>(buffer.device);
  for (Buffer copy : buffers) clear<<<1, 64>>>(copy.host);  //~ error host-pointer-to-kernel
  check(cudaMemcpy(buffers[0].host, buffers[0].device, sizeof(float), cudaMemcpyHostToDevice));  //~ error memcpy-direction
  LAUNCHED();
}
float in_maps() {
  std::map<std::string, float *> weights;
  weights["bias"] = on_device<float>(64);
  std::unordered_map<int, float *> caches;
  caches.emplace(3, on_device<float>(64));
  float sum = weights.at("bias")[0];  //~ error device-pointer-on-host
  for (auto &entry : weights) sum += *entry.second;  //~ error device-pointer-on-host
  for (auto &[name, pointer] : weights) sum += *pointer;  //~ error device-pointer-on-host
  std::map<std::string, float *> listed{{"gain", on_device<float>(1)}};
  listed.insert({"offset", on_device<float>(1)});
  sum += *listed["gain"];  //~ error device-pointer-on-host
  return sum + *caches.find(3)->second;  //~ error device-pointer-on-host
}
float listed(int n) {
  float host[64];
  std::vector<float *> both{host, on_device<float>(64)};
  clear<<<1, 64>>>(both[0]);  //~ error host-pointer-to-kernel
  clear<<<1, 64>>>(both[1]);
  clear<<<1, 64>>>(both[n]);
  LAUNCHED();
  auto pair = std::make_pair(both[1], size_t(64));
  return *pair.first;  //~ error device-pointer-on-host
}
float in_arrays(int n) {
  float *plain[8];
  std::array<float *, 2> fixed;
  for (int i = 0; i < n; ++i) check(cudaMalloc(&plain[i], sizeof(float)));
  for (auto &part : fixed) check(cudaMalloc(&part, sizeof(float)));
  float sum = *plain[n / 2];  //~ error device-pointer-on-host
  return sum + *fixed[1];  //~ error device-pointer-on-host
}
float owned() {
  std::vector<std::unique_ptr<float[]>> parts;
  parts.emplace_back(new float[64]);
  clear<<<1, 64>>>(parts[0].get());  //~ error host-pointer-to-kernel
  LAUNCHED();
  return parts[0][0];
}
class Pool {
  std::vector<float *> blocks;

 public:
  explicit Pool(int n) { while (n--) blocks.push_back(on_device<float>(1)); }
  float *get(int i) { return blocks[i]; }
};
float in_a_member(int n) {
  Pool pool(n);
  return *pool.get(1);  //~ error device-pointer-on-host
}
float after_an_erasure() {
  std::vector<float *> parts(2);
  parts[0] = on_device<float>(1);
  parts[1] = new float;
  parts.erase(parts.begin());
  return *parts[0];
}
float not_known(std::vector<float *> &given, float *unknown) {
  std::vector<float *> mixed, escaped, swapped, other;
  given.push_back(on_device<float>(1));
  mixed.push_back(on_device<float>(1));
  mixed.push_back(unknown);
  escaped.push_back(on_device<float>(1));
  elsewhere(escaped);
  swapped.push_back(on_device<float>(1));
  other.push_back(new float);
  other.swap(swapped);
  return *given[0] + *mixed[1] + *escaped[0] + *swapped[0];
}
