// flags: -lcuda
// Reserving addresses, and mapping physical memory at them.
#include "show.h"

__global__ void fill(unsigned* data, unsigned first) { data[threadIdx.x] = first + threadIdx.x; }
__global__ void add(const unsigned* data, unsigned* sum) { atomicAdd(sum, data[threadIdx.x]); }

static unsigned word_at(CUdeviceptr address) {
  unsigned word = 0;
  if (CUresult status = cuMemcpyDtoH(&word, address, 4)) show("reading", status);
  return word;
}

static long long pointer_attribute(CUpointer_attribute attribute, CUdeviceptr address) {
  long long value = 0;
  CUresult status = cuPointerGetAttribute(&value, attribute, address);
  return status ? -(long long)status : value;
}

int main() {
  start();
  int supported;
  for (int attribute : {102, 103, 104, 105, 107, 110}) {
    cuDeviceGetAttribute(&supported, (CUdevice_attribute)attribute, 0);
    printf("attribute %d = %d\n", attribute, supported);
  }
  CUmemAllocationProp where = {}, other;
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemAccessDesc all = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, reads = all, none = all, odd = all;
  reads.flags = CU_MEM_ACCESS_FLAGS_PROT_READ, none.flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  size_t page, size;
  SHOW(cuMemGetAllocationGranularity(&page, &where, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)), VALUE(page);
  SHOW(cuMemGetAllocationGranularity(&page, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM)), VALUE(page);
  SHOW(cuMemGetAllocationGranularity(&size, &where, (CUmemAllocationGranularity_flags)2));

  CUdeviceptr base, spare, plain, first;
  cuMemAlloc(&plain, 256);
  SHOW(cuMemAddressReserve(&spare, 0, 0, 0, 0));
  SHOW(cuMemAddressReserve(&spare, 4096, 0, 0, 0));
  SHOW(cuMemAddressReserve(&spare, page, 3, 0, 0));
  SHOW(cuMemAddressReserve(&spare, page, 0, 100, 0));
  SHOW(cuMemAddressReserve(&spare, page, 0, 0, 1));
  SHOW(cuMemAddressReserve(&spare, 1ull << 60, 0, 0, 0));
  SHOW(cuMemAddressReserve(&spare, 2 * page, 1 << 30, 0, 0)), VALUE(spare % (1 << 30));
  SHOW(cuMemAddressReserve(&base, 8 * page, 0, 0, 0)), VALUE(base % page);

  CUmemGenericAllocationHandle one, two, large, found;
  SHOW(cuMemCreate(&one, 0, &where, 0));
  SHOW(cuMemCreate(&one, page + 4096, &where, 0));
  SHOW(cuMemCreate(&one, page, &where, 1));
  SHOW(cuMemCreate(&one, 1ull << 40, &where, 0));
  other = where, other.location.id = 77;
  SHOW(cuMemCreate(&one, page, &other, 0));
  SHOW(cuMemGetAllocationGranularity(&size, &other, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  other = where, other.type = CU_MEM_ALLOCATION_TYPE_INVALID;
  SHOW(cuMemCreate(&one, page, &other, 0));
  SHOW(cuMemCreate(&one, page, &where, 0));
  SHOW(cuMemCreate(&two, page, &where, 0));
  SHOW(cuMemCreate(&large, 2 * page, &where, 0));
  SHOW(cuMemGetAllocationPropertiesFromHandle(&other, two));
  VALUE(other.type), VALUE(other.location.type), VALUE(other.location.id), VALUE(other.requestedHandleTypes);

  SHOW(cuMemMap(base + 4096, page, 0, one, 0));
  SHOW(cuMemMap(base, 4096, 0, one, 0));
  SHOW(cuMemMap(base, 0, 0, one, 0));
  SHOW(cuMemMap(base, 2 * page, 0, one, 0));
  SHOW(cuMemMap(base, page, 0, one, 1));
  SHOW(cuMemMap(spare, page, 0, large, 0));
  SHOW(cuMemMap(spare + page, page, page, large, 0));
  SHOW(cuMemMap(base, page, 0, one, 0));
  SHOW(cuMemMap(base, page, 0, two, 0));
  SHOW(cuMemMap(base + page, page, 0, two, 0));
  SHOW(cuMemMap(base + 2 * page, page, 0, one, 0));
  SHOW(cuMemMap(base + 4 * page, 2 * page, 0, large, 0));

  unsigned long long flags;
  unsigned words[4] = {};
  SHOW(cuMemGetAccess(&flags, &where.location, base)), VALUE(flags);
  SHOW(cuMemGetAccess(&flags, &where.location, base + 3 * page));
  SHOW(cuMemGetAccess(&flags, &where.location, plain));
  SHOW(cuMemcpyHtoD(base, words, 4));
  SHOW(cuMemcpyDtoH(words, base, 4));
  SHOW(cuMemsetD32(base, 0, 1));
  VALUE(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, base));
  VALUE(pointer_attribute(CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, base));
  SHOW(cuMemSetAccess(base, 4 * page, &all, 1));
  SHOW(cuMemSetAccess(base, 4096, &all, 1));
  SHOW(cuMemSetAccess(base + 4 * page, page, &all, 1));
  SHOW(cuMemSetAccess(base, page, &all, 0));
  odd.location.id = 77;
  SHOW(cuMemSetAccess(base, page, &odd, 1));
  odd = all, odd.flags = (CUmemAccess_flags)2;
  SHOW(cuMemSetAccess(base, page, &odd, 1));
  SHOW(cuMemSetAccess(base, 3 * page, &all, 1));
  SHOW(cuMemSetAccess(base + 4 * page, 2 * page, &all, 1));
  SHOW(cuMemGetAccess(&flags, &where.location, base + page + 8)), VALUE(flags);

  // The first page is there twice, so what runs over the end of the second comes back at the start.
  fill<<<1, 64>>>((unsigned*)(base + 2 * page) - 32, 100);
  VALUE(word_at(base + 2 * page - 4)), VALUE(word_at(base)), VALUE(word_at(base + 31 * 4));
  SHOW(cuMemsetD32(base + page - 8, 7, 4));
  SHOW(cuMemcpyDtoH(words, base + page - 8, 16)), VALUE(words[0] + words[3]);
  SHOW(cuMemcpyDtoD(base + 4 * page, base + page - 8, 16)), VALUE(word_at(base + 4 * page + 12));
  SHOW(cuMemcpyDtoH(words, base + 3 * page - 8, 16));
  SHOW(cuMemcpyDtoH(words, base + 3 * page, 4));

  SHOW(cuMemGetAddressRange(&first, &size, base + page + 8)), VALUE((first - base) / page), VALUE(size / page);
  for (auto attribute : {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                         CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_MAPPING_SIZE, CU_POINTER_ATTRIBUTE_MAPPED,
                         CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE})
    printf("attribute %d: %lld, unmapped %lld\n", attribute, pointer_attribute(attribute, base + page + 8),
           pointer_attribute(attribute, base + 3 * page));
  VALUE(pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base + page + 8) - base);
  VALUE(pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, base) != 0);
  VALUE(pointer_attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, plain));
  SHOW(cuMemRetainAllocationHandle(&found, (void*)(base + page + 8))), VALUE(found == two);
  SHOW(cuMemRelease(found));
  SHOW(cuMemRetainAllocationHandle(&found, (void*)(base + 3 * page)));
  SHOW(cuMemRetainAllocationHandle(&found, (void*)plain));
  int descriptor;
  SHOW(cuMemExportToShareableHandle(&descriptor, one, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  CUipcMemHandle exported;
  SHOW(cuIpcGetMemHandle(&exported, base));

  SHOW(cuMemSetAccess(base, page, &reads, 1));
  SHOW(cuMemGetAccess(&flags, &where.location, base)), VALUE(flags);
  cuMemsetD32(plain, 0, 1);
  add<<<1, 32>>>((unsigned*)base, (unsigned*)plain);
  VALUE(word_at(plain)), VALUE(word_at(base));
  SHOW(cuMemcpyHtoD(base + 1024, words, 4));
  SHOW(cuMemsetD32(base + 1024, 0, 1));
  SHOW(cuCtxSynchronize());
  SHOW(cuMemSetAccess(base, page, &none, 1));
  SHOW(cuMemGetAccess(&flags, &where.location, base)), VALUE(flags);

  // Memory keeps its contents while a handle or a mapping is left.
  SHOW(cuMemFree(base));
  SHOW(cuMemAddressFree(base, 8 * page));
  SHOW(cuMemUnmap(base + 4 * page, page));
  SHOW(cuMemUnmap(base + 3 * page, page));
  SHOW(cuMemUnmap(base, 3 * page));
  SHOW(cuMemMap(base, page, 0, two, 0));
  SHOW(cuMemRelease(two));
  SHOW(cuMemSetAccess(base, page, &all, 1));
  VALUE(word_at(base + page - 4));
  SHOW(cuMemRetainAllocationHandle(&found, (void*)base)), VALUE(found == two);
  SHOW(cuMemRelease(found));
  SHOW(cuMemUnmap(base, 8 * page));
  SHOW(cuMemAddressFree(base, page));
  SHOW(cuMemAddressFree(base + page, 7 * page));
  SHOW(cuMemAddressFree(base, 8 * page));
  SHOW(cuMemAddressFree(base, 8 * page));
  SHOW(cuMemRelease(large));

  SHOW(cuMemMap(spare, page, 0, one, 0));
  SHOW(cuMemSetAccess(spare, page, &reads, 1));
  fill<<<1, 1>>>((unsigned*)spare, 0);
  SHOW(cuCtxSynchronize());
}
