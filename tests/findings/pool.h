// A pool that hands out adjacent pieces, and describes them to tools.
#pragma once
#include <nvtx3/nvToolsExtMem.h>

class Pool {
 public:
  explicit Pool(size_t bytes) {
    cudaMalloc(&next, bytes);
    cudaMemset(next, 0, bytes);
    nvtxMemVirtualRangeDesc_t range = {bytes, next};
    nvtxMemHeapDesc_t description = {NVTX_EXT_COMPATID_MEM, sizeof description};
    description.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR;
    description.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
    description.typeSpecificDescSize = sizeof range;
    description.typeSpecificDesc = &range;
    heap = nvtxMemHeapRegister(domain, &description);
  }

  int *take(size_t count) {
    nvtxMemVirtualRangeDesc_t range = {count * sizeof(int), next};
    nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap};
    batch.regionCount = 1, batch.regionDescElementSize = sizeof range, batch.regionDescElements = &range;
    nvtxMemRegionsRegister(domain, &batch);
    next += count;
    return next - count;
  }

  void give_back(int *piece) {
    nvtxMemRegionRef_t reference = {piece};
    nvtxMemRegionsUnregisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_REGION_REF_TYPE_POINTER};
    batch.refCount = 1, batch.refElementSize = sizeof reference, batch.refElements = &reference;
    nvtxMemRegionsUnregister(domain, &batch);
  }

 private:
  nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
  nvtxMemHeapHandle_t heap;
  int *next;
};
