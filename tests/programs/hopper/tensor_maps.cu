// flags: -gencode=arch=compute_90a,code=[sm_90a,compute_90a] -lcuda
// What the driver accepts as a tensor map and what it makes of it, and maps that a kernel changes.
#include "../hopper.h"
#include "../kit.h"

struct Arguments {
  int is_im2col, type = 1, rank = 4;
  uint64_t address = 1 << 20;
  cuuint64_t sizes[6] = {16, 5, 6, 3, 2, 2}, strides[6] = {32, 160, 960, 2880, 5760};
  cuuint32_t box[6] = {16, 2, 3, 1, 1, 1}, steps[6] = {1, 1, 1, 1, 1, 1};
  int lower[4] = {-1, -1}, upper[4] = {-1, -1}, channels = 16, pixels = 20, interleave = 0, swizzle = 0, promotion = 0, fill = 0;
};

void encode(const Arguments &a) {
  CUtensorMap map;
  const auto type = CUtensorMapDataType(a.type);
  const auto interleave = CUtensorMapInterleave(a.interleave);
  const auto swizzle = CUtensorMapSwizzle(a.swizzle);
  const auto promotion = CUtensorMapL2promotion(a.promotion);
  const auto fill = CUtensorMapFloatOOBfill(a.fill);
  void *const address = reinterpret_cast<void *>(a.address);
  const CUresult status =
      a.is_im2col ? cuTensorMapEncodeIm2col(&map, type, a.rank, address, a.sizes, a.strides, a.lower, a.upper, a.channels, a.pixels,
                                            a.steps, interleave, swizzle, promotion, fill)
                  : cuTensorMapEncodeTiled(&map, type, a.rank, address, a.sizes, a.strides, a.box, a.steps, interleave, swizzle,
                                           promotion, fill);
  uint64_t hash = 0;
  for (int i = 0; i < 16 && !status; i++) hash = (hash ^ map.opaque[i]) * 0x100000001b3 >> 1;
  status ? printf(" error-%d", status) : printf(" %04x", unsigned(hash % 65521));
}

#define VARY(field, ...)                                                                                               \
  printf("%s:", #field);                                                                                               \
  for (long long value : std::initializer_list<long long>{__VA_ARGS__}) {                                              \
    Arguments changed = base;                                                                                          \
    changed.field = value, encode(changed);                                                                            \
  }                                                                                                                    \
  puts("");

void vary(const Arguments &base) {
  VARY(type, 0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 16)
  VARY(rank, 0, 1, 2, 3, 5, 6)
  VARY(address, 0, 8, 16, 1ll << 56, 1ll << 57)
  VARY(sizes[0], 0, 1, 1ll << 32, (1ll << 32) + 1)
  VARY(sizes[1], 0, 1, 1ll << 30, 1ll << 32)
  VARY(strides[1], 0, 8, 176, (1ll << 40) - 32, 1ll << 40)
  VARY(steps[0], 0, 2, 8, 9)
  VARY(steps[2], 0, 2, 8, 9)
  VARY(box[0], 0, 4, 8, 256, 264)
  VARY(box[2], 0, 256, 257)
  VARY(lower[0], -129, -128, 3, 4, 128)
  VARY(lower[1], 3, 4, 5)
  VARY(upper[1], -129, -7, -6, -5, 127, 128)
  VARY(channels, 0, 4, 8, 256, 264)
  VARY(pixels, 0, 1, 1024, 1025)
  VARY(interleave, 1, 2, 3)
  VARY(swizzle, 1, 2, 3, 4, 7)
  VARY(promotion, 1, 2, 3, 4)
  VARY(fill, 1, 2)
}

#define REPLACE(field, ...) asm volatile("tensormap.replace.tile." field ::"r"(shared_address(&draft)), ##__VA_ARGS__ : "memory")

// Turns a map of words into one of a 3D tensor of halves, and loads a box of that.
__global__ void rewrite(const __grid_constant__ CUtensorMap first, CUtensorMap *map, const unsigned *tensor, int rows, unsigned *out) {
  __shared__ alignas(128) CUtensorMap draft;
  __shared__ alignas(1024) unsigned tile[64];
  __shared__ Barrier full;
  if (threadIdx.x == 0) {
    draft = first;
    REPLACE("global_address.shared::cta.b1024.b64 [%0], %1;", "l"(tensor));
    REPLACE("rank.shared::cta.b1024.b32 [%0], 2;");
    REPLACE("elemtype.shared::cta.b1024.b32 [%0], 10;");
    REPLACE("global_dim.shared::cta.b1024.b32 [%0], 0, %1;", "r"(rows + 6));
    REPLACE("global_dim.shared::cta.b1024.b32 [%0], 1, %1;", "r"(rows));
    REPLACE("global_dim.shared::cta.b1024.b32 [%0], 2, 3;");
    REPLACE("global_stride.shared::cta.b1024.b64 [%0], 0, %1;", "l"(48ull));
    REPLACE("global_stride.shared::cta.b1024.b64 [%0], 1, %1;", "l"(48ull * rows));
    REPLACE("box_dim.shared::cta.b1024.b32 [%0], 1, 8;");
    REPLACE("box_dim.shared::cta.b1024.b32 [%0], 2, 2;");
    REPLACE("element_stride.shared::cta.b1024.b32 [%0], 1, 2;");
    REPLACE("interleave_layout.shared::cta.b1024.b32 [%0], 0;");
    REPLACE("swizzle_mode.shared::cta.b1024.b32 [%0], 1;");
    REPLACE("fill_mode.shared::cta.b1024.b32 [%0], 1;");
    full.init(1);
  }
  __syncwarp();
  asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
               ::"l"(map), "r"(shared_address(&draft)) : "memory");
  if (threadIdx.x == 0) {
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
    full.expect(sizeof tile);
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 1, 1}], [%2];"
                 ::"r"(shared_address(tile)), "l"(map), "r"(shared_address(&full)) : "memory");
  }
  bool has_landed = false;
  for (int i = 0; i < 100 && !has_landed; i++) has_landed = full.test(0);
  for (int i = threadIdx.x; i < 64; i += 32) out[i] = has_landed ? tile[i] : 1;
}

__constant__ CUtensorMap constant_map;

__global__ void from_constant(unsigned *out) {
  __shared__ alignas(128) unsigned tile[64];
  __shared__ Barrier full;
  if (threadIdx.x == 0) full.init(1), full.expect(sizeof tile), load_tile(tile, &constant_map, 4, 1, full);
  __syncthreads();
  full.wait(0);
  out[threadIdx.x] = tile[threadIdx.x];
}

int main() {
  const Buffer<unsigned> tensor(1024, any_word), other(1024), out(64);
  const Buffer<CUtensorMap> changed(1);
  Arguments tiled = {0}, im2col = {1}, interleaved = {1}, wide = {0};
  interleaved.interleave = 2, interleaved.swizzle = 1;
  for (const Arguments &base : {tiled, im2col, interleaved}) vary(base);
  {
    wide.type = 2, wide.box[0] = 256, wide.box[2] = 1;
    const Arguments base = wide;
    VARY(box[1], 228, 229)
  }
  CUtensorMap map = map_of_words(other, 32, 32);
  rewrite<<<1, 32>>>(map, changed, tensor, 6, out);
  out.show("rewritten");
  printf("replacing %d", cuTensorMapReplaceAddress(&map, tensor + 1));
  printf(" %d\n", cuTensorMapReplaceAddress(&map, tensor));
  cudaMemcpyToSymbol(constant_map, &map, sizeof map);
  from_constant<<<1, 64>>>(out);
  out.show("replaced");
}
