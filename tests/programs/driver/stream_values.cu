// flags: -lcuda
// Streams that write values to memory, and wait for them.
#include <initializer_list>

#include "show.h"

__global__ void twice(unsigned* word) { *word *= 2; }

static CUstreamBatchMemOpParams step(CUstreamBatchMemOpType operation, CUdeviceptr address, unsigned long long value) {
  CUstreamBatchMemOpParams made = {};
  made.operation = operation;
  if (address) made.waitValue.address = address, made.waitValue.value64 = value;
  return made;
}

int main() {
  CUcontext context = start();
  CUstream left, right;
  cuStreamCreate(&left, CU_STREAM_NON_BLOCKING), cuStreamCreate(&right, CU_STREAM_NON_BLOCKING);
  CUdeviceptr device, managed;
  volatile unsigned* host;
  unsigned pageable = 0, words[4];
  cuMemAlloc(&device, 16), cuMemsetD32(device, 0, 4), cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL);
  cuMemAllocHost((void**)&host, 16);
  host[0] = host[1] = 0;
  const CUdeviceptr pinned = (CUdeviceptr)host;
  twice<<<1, 1>>>((unsigned*)device);
  cuCtxSynchronize();

  SHOW(cuStreamWaitValue32(left, 0, 0, 0));
  SHOW(cuStreamWaitValue32(left, device + 2, 0, 0));
  SHOW(cuStreamWaitValue64(left, device + 4, 0, 0));
  SHOW(cuStreamWaitValue32(left, (CUdeviceptr)&pageable, 0, 0));
  SHOW(cuStreamWaitValue32(left, device, 0, 4));
  SHOW(cuStreamWaitValue32(left, device, 0, CU_STREAM_WAIT_VALUE_FLUSH));
  SHOW(cuStreamWriteValue32(left, device, 0, 2));
  SHOW(cuStreamWriteValue32(left, device, 0, CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER));
  SHOW(cuStreamWriteValue32(left, managed, 0, 0));
  SHOW(cuStreamWaitValue32(left, managed, 0, 0));
  SHOW(cuStreamSynchronize(left));

  // Each wait is held up by the first value, and let go by the second.
  const struct { unsigned flags, wanted, first, second; } waits[] = {
      {CU_STREAM_WAIT_VALUE_GEQ, 5, 4, 6},         {CU_STREAM_WAIT_VALUE_GEQ, 2, 0xfffffff0, 2},
      {CU_STREAM_WAIT_VALUE_GEQ, 0xfffffff0, 0xffffffef, 1}, {CU_STREAM_WAIT_VALUE_EQ, 5, 6, 5},
      {CU_STREAM_WAIT_VALUE_AND, 6, 9, 2},         {CU_STREAM_WAIT_VALUE_NOR, 0xfffffffc, 3, 1}};
  for (auto wait : waits) {
    host[0] = wait.first;
    cuStreamWaitValue32(left, pinned, wait.wanted, wait.flags);
    for (int i = 0; i < 200; i++) cuStreamQuery(left);
    SHOW(cuStreamQuery(left));
    host[0] = wait.second;
    SHOW(cuStreamSynchronize(left));
  }

  SHOW(cuStreamWriteValue32(left, device, 21, 0));
  SHOW(cuStreamWriteValue64(left, device + 8, 1ull << 32, 0));
  SHOW(cuStreamWaitValue64(right, device + 8, 0xffffffff, CU_STREAM_WAIT_VALUE_GEQ));
  twice<<<1, 1, 0, right>>>((unsigned*)device);
  SHOW(cuMemcpyDtoHAsync(words, device, 16, right));
  SHOW(cuStreamSynchronize(right)), VALUE(words[0]), VALUE(words[2]), VALUE(words[3]);

  CUstreamBatchMemOpParams batch[256] = {step(CU_STREAM_MEM_OP_WRITE_VALUE_32, device + 4, 3),
                                         step(CU_STREAM_MEM_OP_WAIT_VALUE_32, device + 4, 3),
                                         step(CU_STREAM_MEM_OP_BARRIER, 0, 0),
                                         step(CU_STREAM_MEM_OP_WRITE_VALUE_64, pinned, 9ull << 32 | 8)};
  SHOW(cuStreamBatchMemOp(left, 4, batch, 0));
  SHOW(cuStreamSynchronize(left)), VALUE(host[0]), VALUE(host[1]);
  batch[0].writeValue.flags = CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER;
  SHOW(cuStreamBatchMemOp(left, 3, batch, 0));
  batch[0].writeValue.flags = 0;
  SHOW(cuStreamBatchMemOp(left, 0, batch, 0));
  SHOW(cuStreamBatchMemOp(left, 4, batch, 1));
  SHOW(cuStreamBatchMemOp(left, 5, batch, 0));
  batch[4] = step(CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES, 0, 0);
  SHOW(cuStreamBatchMemOp(left, 1, batch + 4, 0));
  for (int i = 4; i < 256; i++) batch[i] = batch[0];
  SHOW(cuStreamBatchMemOp(left, 255, batch, 0));
  SHOW(cuStreamBatchMemOp(left, 256, batch, 0));
  SHOW(cuStreamSynchronize(left));

  CUgraph graph;
  CUgraphExec executable;
  CUgraphNode nodes[4], node;
  CUgraphNodeType type;
  size_t count = 4;
  cuStreamBeginCapture(left, CU_STREAM_CAPTURE_MODE_GLOBAL);
  SHOW(cuStreamWriteValue32(left, pinned, 11, 0));
  SHOW(cuStreamWaitValue32(left, pinned, 11, 0));
  SHOW(cuStreamEndCapture(left, &graph));
  SHOW(cuGraphGetNodes(graph, nodes, &count)), VALUE(count);
  SHOW(cuGraphNodeGetType(nodes[0], &type)), VALUE(type);
  CUDA_BATCH_MEM_OP_NODE_PARAMS given = {context, 1, batch, 0}, taken;
  SHOW(cuGraphBatchMemOpNodeGetParams(nodes[1], &taken));
  VALUE(taken.ctx == context), VALUE(taken.count), VALUE(taken.paramArray->operation), VALUE(taken.paramArray->waitValue.value);
  batch[0] = step(CU_STREAM_MEM_OP_WRITE_VALUE_32, pinned + 4, 12);
  SHOW(cuGraphAddBatchMemOpNode(&node, graph, nodes + 1, 1, &given));
  batch[0].writeValue.value = 13;
  SHOW(cuGraphBatchMemOpNodeSetParams(node, &given));
  SHOW(cuGraphInstantiate(&executable, graph, 0));
  SHOW(cuGraphLaunch(executable, left));
  SHOW(cuStreamSynchronize(left)), VALUE(host[0]), VALUE(host[1]);
  batch[0].writeValue.value = 14;
  SHOW(cuGraphExecBatchMemOpNodeSetParams(executable, node, &given));
  SHOW(cuGraphLaunch(executable, left));
  SHOW(cuStreamSynchronize(left)), VALUE(host[1]);
  given.count = 2;
  SHOW(cuGraphExecBatchMemOpNodeSetParams(executable, node, &given));
}
