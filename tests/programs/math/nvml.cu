// flags: -lnvidia-ml
// What NVML says of the GPU, held against the runtime's word where machines differ.
#include <nvml.h>

#include "operands.h"

int main() {
  unsigned count = 0;
  nvmlDevice_t device;
  char text[96];
  STATUS(nvmlDeviceGetCount(&count));
  STATUS(nvmlShutdown());
  STATUS(nvmlInit());
  STATUS(nvmlDeviceGetCount(&count));
  STATUS(nvmlDeviceGetHandleByIndex(count, &device));
  STATUS(nvmlDeviceGetHandleByIndex(0, &device));
  STATUS(nvmlDeviceGetName(device, text, 3));
  STATUS(nvmlDeviceGetName(device, text, sizeof text));
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  printf("%u GPU, same name: %d\n", count, !strcmp(text, properties.name));
  nvmlDeviceGetUUID(device, text, sizeof text);
  char start[16];
  sprintf(start, "GPU-%02x%02x", properties.uuid.bytes[0] & 255, properties.uuid.bytes[1] & 255);
  printf("UUID of %zu characters, same start: %d\n", strlen(text), !strncmp(text, start, 8));
  int major, minor, version;
  nvmlDeviceGetCudaComputeCapability(device, &major, &minor), nvmlSystemGetCudaDriverVersion(&version);
  printf("sm_%d%d, CUDA %d\n", major, minor, version);
  nvmlMemory_t memory;
  nvmlMemory_v2_t revised = {nvmlMemory_v2};
  nvmlDeviceGetMemoryInfo(device, &memory), nvmlDeviceGetMemoryInfo_v2(device, &revised);
  printf("memory adds up: %d %d\n", memory.free + memory.used == memory.total, revised.total == memory.total);
  for (int status : {0, 1, 2, 3, 7, 20, 99}) puts(nvmlErrorString(nvmlReturn_t(status)));
  return nvmlShutdown();
}
