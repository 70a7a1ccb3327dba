// What a capture forbids, what a graph's update may change, arguments that are out of range, and what a reset leaves.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "show.h"

__global__ void put(int* to, int value) { *to = value; }
__global__ void nothing() {}

const cudaMemcpyKind ANY = cudaMemcpyDefault;
const cudaMemLocation GPU{cudaMemLocationTypeDevice, 0};
cudaStream_t stream, other;
int *device, *spare, *pinned, *managed;

template <class Call> void during(const char* what, cudaStreamCaptureMode mode, Call call) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, mode);
  put<<<1, 1, 0, stream>>>(spare, 1);
  cudaError_t status = call(), end = cudaStreamEndCapture(stream, &graph);
  cudaGetLastError(); cudaDeviceSynchronize();
  printf("%s: %s%s\n", what, cudaGetErrorName(status), end ? ", broken" : "");
}
#define GLOBAL(...) during(#__VA_ARGS__, cudaStreamCaptureModeGlobal, [&] { return __VA_ARGS__; })
#define RELAXED(...) during("relaxed " #__VA_ARGS__, cudaStreamCaptureModeRelaxed, [&] { return __VA_ARGS__; })
#define BOTH(...) (GLOBAL(__VA_ARGS__), RELAXED(__VA_ARGS__))

template <class Calls> cudaGraph_t captured(Calls calls) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed); calls(); cudaStreamEndCapture(stream, &graph);
  return graph;
}

void captures() {
  void* p;
  int number;
  unsigned flags;
  unsigned long long id, zero = 0;
  cudaMemPool_t pool, own;
  cudaMemPoolProps properties{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, GPU};
  cudaMemAccessDesc access{GPU, cudaMemAccessFlagsProtReadWrite};
  cudaStreamAttrValue value{};
  cudaEvent_t event;
  cudaDeviceGetDefaultMemPool(&pool, 0);
  BOTH(cudaMallocAsync(&p, 64, other)); BOTH(cudaFreeAsync(p, other));
  GLOBAL(cudaMallocAsync(&p, 0, other)); GLOBAL(cudaFreeAsync(nullptr, other)); GLOBAL(cudaFreeAsync(nullptr, stream));
  GLOBAL(cudaMallocFromPoolAsync(&p, 64, pool, other));
  BOTH(cudaFree(nullptr)); GLOBAL(cudaFreeHost(nullptr)); GLOBAL(cudaFreeArray(nullptr));
  GLOBAL(cudaMalloc(&p, 0)); GLOBAL(cudaMallocHost(&p, 0)); GLOBAL(cudaMallocManaged(&p, 0));
  BOTH(cudaMemPrefetchAsync(managed, 4096, GPU, 0, stream)); GLOBAL(cudaMemPrefetchAsync(managed, 4096, GPU, 0, other));
  BOTH(cudaMemAdvise(managed, 4096, cudaMemAdviseSetReadMostly, GPU));
  GLOBAL(cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributeReadMostly, managed, 4096));
  GLOBAL(cudaStreamAttachMemAsync(other, managed, 0, cudaMemAttachGlobal));
  BOTH(cudaStreamGetFlags(stream, &flags)); BOTH(cudaStreamGetId(stream, &id)); BOTH(cudaStreamGetDevice(stream, &number));
  GLOBAL(cudaStreamGetFlags(other, &flags)); GLOBAL(cudaStreamGetPriority(stream, &number));
  GLOBAL(cudaStreamGetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value));
  GLOBAL(cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value));
  GLOBAL(cudaStreamCopyAttributes(stream, other));
  BOTH(cudaDeviceSetLimit(cudaLimitStackSize, 2048)); BOTH(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  GLOBAL(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 2 << 20)); GLOBAL(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 32));
  BOTH(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1)); GLOBAL(cudaFuncSetCacheConfig(nothing, cudaFuncCachePreferL1));
  GLOBAL(cudaSetDevice(0)); GLOBAL(cudaSetDeviceFlags(0)); GLOBAL(cudaEventCreate(&event)); GLOBAL(cudaEventDestroy(event));
  BOTH(cudaMemPoolTrimTo(pool, 0)); BOTH(cudaMemPoolCreate(&own, &properties));
  GLOBAL(cudaMemPoolSetAttribute(own, cudaMemPoolAttrReleaseThreshold, &zero));
  GLOBAL(cudaMemPoolGetAttribute(own, cudaMemPoolAttrReleaseThreshold, &zero));
  GLOBAL(cudaMemPoolSetAccess(own, &access, 1)); GLOBAL(cudaDeviceSetMemPool(0, pool)); GLOBAL(cudaDeviceGetMemPool(&pool, 0));
  GLOBAL(cudaMemPoolDestroy(own)); GLOBAL(cudaDeviceGraphMemTrim(0));

  cudaGraph_t graph = captured([] { nothing<<<1, 1, 0, stream>>>(); }), clone;
  cudaGraphExec_t executable;
  BOTH(cudaGraphInstantiate(&executable, graph)); GLOBAL(cudaGraphLaunch(executable, stream));
  BOTH(cudaGraphExecDestroy(executable)); GLOBAL(cudaGraphClone(&clone, graph)); GLOBAL(cudaGraphDestroy(graph));

  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{cudaResourceTypeArray};
  cudaTextureDesc sampling{};
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  cudaMallocArray(&resource.res.array.array, &format, 8, 8, cudaArraySurfaceLoadStore);
  BOTH(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)); BOTH(cudaDestroyTextureObject(texture));
  BOTH(cudaCreateSurfaceObject(&surface, &resource)); BOTH(cudaDestroySurfaceObject(surface));
}

void update(const char* what, cudaGraph_t before, cudaGraph_t after) {
  cudaGraphExec_t executable;
  cudaGraphExecUpdateResultInfo info{};
  cudaGraphInstantiate(&executable, before);
  cudaGraphExecUpdate(executable, after, &info); cudaGetLastError();
  printf("%s: result %d\n", what, info.result);
}
#define UPDATE(before, after) update(#before " to " #after, captured([] { before; }), captured([] { after; }))

// A node for each letter, in that order: a kernel, or a memset for a capital. Then an edge for each pair of letters.
cudaGraph_t shaped(const char* letters, const char* edges) {
  cudaGraph_t graph;
  cudaGraphNode_t nodes[128];
  cudaKernelNodeParams kernel{(void*)nothing, 1, 1};
  cudaMemsetParams fill{device, 0, 0, 4, 1, 1};
  cudaGraphCreate(&graph, 0);
  for (; *letters; letters++) {
    if (*letters < 'a') cudaGraphAddMemsetNode(nodes + *letters, graph, nullptr, 0, &fill);
    else cudaGraphAddKernelNode(nodes + *letters, graph, nullptr, 0, &kernel);
  }
  for (; *edges; edges += 3) cudaGraphAddDependencies(graph, nodes + edges[0], nodes + edges[1], nullptr, 1);
  return graph;
}
#define RESHAPE(a, b, c, d) update(a " " b "to " c " " d, shaped(a, b), shaped(c, d))

void updates() {
  UPDATE(cudaMemcpyAsync(device, pinned, 64, ANY, stream), cudaMemcpyAsync(device, spare, 4096, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream), cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 512, spare, 512, 64, 1, ANY, stream), cudaMemcpy2DAsync(spare, 256, device, 256, 32, 1, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream), cudaMemcpy2DAsync(device, 512, spare, 512, 64, 8, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream), cudaMemcpy2DAsync(device, 512, spare, 512, 32, 4, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream), cudaMemcpy2DAsync(device, 256, spare, 512, 64, 4, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream), cudaMemcpy2DAsync(spare, 512, device, 512, 64, 4, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream), cudaMemcpyAsync(device, spare, 64, ANY, stream));
  UPDATE(cudaMemcpyAsync(device, spare, 64, ANY, stream), cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream));
  UPDATE(cudaMemcpy2DAsync(device, 64, spare, 64, 64, 4, ANY, stream), cudaMemcpy2DAsync(device, 64, spare, 64, 64, 8, ANY, stream));
  UPDATE(cudaMemsetAsync(device, 0, 64, stream), cudaMemsetAsync(spare, 1, 8192, stream));
  UPDATE(cudaMemset2DAsync(device, 512, 0, 64, 4, stream), cudaMemset2DAsync(spare, 512, 1, 64, 4, stream));
  UPDATE(cudaMemset2DAsync(device, 512, 0, 64, 4, stream), cudaMemset2DAsync(device, 512, 0, 64, 8, stream));
  UPDATE(cudaMemset2DAsync(device, 512, 0, 64, 4, stream), cudaMemset2DAsync(device, 256, 0, 64, 4, stream));
  UPDATE(cudaMemsetAsync(device, 0, 64, stream), cudaMemset2DAsync(device, 512, 0, 64, 4, stream));
  UPDATE((nothing<<<1, 1, 0, stream>>>()), cudaLaunchCooperativeKernel((void*)nothing, 1, 1, nullptr, 0, stream));
  RESHAPE("aB", "aB ", "Ba", "aB ");
  RESHAPE("aB", "", "Ba", "");
  RESHAPE("aBc", "aB ac ", "acB", "aB ac ");
  RESHAPE("aBc", "aB ac ", "aBc", "ac aB ");
  RESHAPE("aBc", "ac Bc ", "cBa", "ac Bc ");
  RESHAPE("aBc", "ac Bc ", "aBc", "Bc ac ");
  RESHAPE("abcd", "ab ac bd cd ", "dcba", "ac ab cd bd ");
  RESHAPE("abc", "ab bc ", "abc", "ab ac ");
  RESHAPE("abc", "ab ac ", "abc", "ab bc ");
  RESHAPE("abcd", "ac bc ad bd ", "abcd", "ac bc bd ad ");

  cudaGraph_t graph = captured([] { cudaMemset2DAsync(device, 512, 0, 64, 4, stream); });
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  size_t count = 1;
  cudaMemsetParams taller{device, 512, 0, 1, 64, 8};
  cudaGraphGetNodes(graph, &node, &count); cudaGraphInstantiate(&executable, graph);
  SHOW(cudaGraphExecMemsetNodeSetParams(executable, node, &taller));
  graph = captured([] { cudaMemcpy2DAsync(device, 512, spare, 512, 64, 4, ANY, stream); });
  cudaGraphGetNodes(graph, &node, &count); cudaGraphInstantiate(&executable, graph);
  SHOW(cudaGraphExecMemcpyNodeSetParams1D(executable, node, device, spare, 64, ANY));
  SHOW(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, device, pinned, 0, ANY));
}

void arguments() {
  SHOW(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
  SHOW(cudaStreamAttachMemAsync(cudaStreamPerThread, managed, 0, cudaMemAttachSingle));
  SHOW(cudaStreamAttachMemAsync(stream, managed, 4096)); SHOW(cudaStreamAttachMemAsync(stream, managed + 1024, 0));
  SHOW(cudaStreamAttachMemAsync(stream, managed, 8192));
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  SHOW(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, properties.persistingL2CacheMaxSize));
  SHOW(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, properties.persistingL2CacheMaxSize + 1));
  for (int bytes : {0, 100, 128, 129}) SHOW(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, bytes));
  size_t most = properties.accessPolicyMaxWindowSize;
  for (cudaAccessPolicyWindow window : {cudaAccessPolicyWindow{device, most, 1}, {device, most + 1, 1}, {device, 64, 2}, {device, 64, -1}}) {
    cudaLaunchAttribute attribute{cudaLaunchAttributeAccessPolicyWindow};
    attribute.val.accessPolicyWindow = window;
    cudaLaunchConfig_t configuration{1, 1, 0, stream, &attribute, 1};
    SHOW(cudaStreamSetAttribute(other, cudaStreamAttributeAccessPolicyWindow, &attribute.val));
    SHOW(cudaLaunchKernelEx(&configuration, nothing));
  }
  SHOW(cudaFreeAsync(managed, stream)); SHOW(cudaFreeAsync(pinned, stream));
  void* fixed = mmap(nullptr, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  SHOW(cudaHostRegister(fixed, 8192, 0)); SHOW(cudaHostRegister(fixed, 8192, cudaHostRegisterReadOnly));
  cudaLaunchHostFunc(stream, [](void*) { int count; SHOW(cudaGetDeviceCount(&count)); }, nullptr);
  cudaDeviceSynchronize();
}

void reset() {
  int *pooled, *owned, seen = 0;
  unsigned long long used = 0;
  cudaMemPool_t pool;
  cudaMemPoolProps properties{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, GPU};
  cudaMemPoolCreate(&pool, &properties); cudaMallocFromPoolAsync(&owned, 64, pool, 0); cudaMallocAsync(&pooled, 64, 0);
  put<<<1, 1>>>(pooled, 7);
  cudaDeviceSynchronize(); cudaDeviceReset();
  SHOW(cudaMemcpy(&seen, pooled, 4, ANY)); VALUE(seen);
  SHOW(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used)); VALUE(used);
  SHOW(cudaFreeAsync(pooled, 0)); SHOW(cudaFree(owned)); SHOW(cudaMemPoolDestroy(pool));
}

void with(const char* variable, const char* value) {
  printf("%s=%s\n", variable, value); fflush(stdout);
  if (fork()) return (void)wait(nullptr);
  int count = -1;
  setenv(variable, value, 1);
  printf("%s\n", cudaGetErrorName(cudaGetDeviceCount(&count))); VALUE(count);
  if (cudaMallocHost(&pinned, 4) == cudaSuccess) { *pinned = 0; put<<<1, 1>>>(pinned, 5); VALUE(*pinned); }
  printf("%s\n", cudaGetErrorName(cudaGetLastError())); fflush(stdout);
  _exit(0);
}

int main() {
  with("CUDA_VISIBLE_DEVICES", ""); with("CUDA_VISIBLE_DEVICES", "-1"); with("CUDA_LAUNCH_BLOCKING", "1");
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaMalloc(&device, 8192); cudaMalloc(&spare, 8192); cudaMallocHost(&pinned, 8192); cudaMallocManaged(&managed, 8192);
  put<<<1, 1>>>(spare, 0); nothing<<<1, 1>>>();
  cudaDeviceSynchronize();
  captures(); updates(); arguments(); reset();
}
