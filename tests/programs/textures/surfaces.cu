// Surface reads and writes of every width and geometry, inside and outside the array.
#include <cstdio>
#include <vector>

enum Geometry { LINE, PLANE, VOLUME, LINES, PLANES, CUBE };
constexpr int WIDTH = 8, BYTES = WIDTH * 4, THREADS = 256;

struct Place { int x, y, z; };

template <class T> __device__ Place scattered(int thread) {
  return {(thread % 13 - 2) * int(sizeof(T)) * (sizeof(T) < 4 ? 3 : 1), thread / 3 % 11 - 1, thread / 5 % 9 - 1};
}

template <class T, cudaSurfaceBoundaryMode MODE> __global__ void read(cudaSurfaceObject_t s, Geometry geometry, T *out) {
  const auto [x, y, z] = scattered<T>(threadIdx.x);
  T *to = out + threadIdx.x;
  if (geometry == LINE) surf1Dread(to, s, x, MODE);
  if (geometry == PLANE) surf2Dread(to, s, x, y, MODE);
  if (geometry == VOLUME) surf3Dread(to, s, x, y, z, MODE);
  if (geometry == LINES) surf1DLayeredread(to, s, x, z, MODE);
  if (geometry == PLANES) surf2DLayeredread(to, s, x, y, z, MODE);
  if (geometry == CUBE) surfCubemapread(to, s, x, y, z, MODE);
}

// One thread writes, since clamped writes land on each other.
template <class T, cudaSurfaceBoundaryMode MODE> __global__ void write(cudaSurfaceObject_t s, Geometry geometry, T *in) {
  for (int i = 0; i < THREADS; i++) {
    const auto [x, y, z] = scattered<T>(i);
    const T value = in[THREADS - 1 - i];
    if (geometry == LINE) surf1Dwrite(value, s, x, MODE);
    if (geometry == PLANE) surf2Dwrite(value, s, x, y, MODE);
    if (geometry == VOLUME) surf3Dwrite(value, s, x, y, z, MODE);
    if (geometry == LINES) surf1DLayeredwrite(value, s, x, z, MODE);
    if (geometry == PLANES) surf2DLayeredwrite(value, s, x, y, z, MODE);
    if (geometry == CUBE) surfCubemapwrite(value, s, x, y, z, MODE);
  }
}

unsigned digest(const std::vector<unsigned char> &bytes) {
  unsigned hash = 2166136261u;
  for (unsigned char byte : bytes) hash = (hash ^ byte) * 16777619u;
  return hash;
}

struct Surface {
  cudaArray_t array;
  cudaSurfaceObject_t object;
  cudaExtent extent;
  std::vector<unsigned char> bytes;

  explicit Surface(Geometry geometry) {
    const size_t heights[] = {0, 5, 5, 0, 5, WIDTH}, depths[] = {0, 0, 3, 3, 3, 6};
    const unsigned kind = geometry == CUBE ? cudaArrayCubemap : geometry >= LINES ? cudaArrayLayered : 0;
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
    cudaMalloc3DArray(&array, &format, {WIDTH, heights[geometry], depths[geometry]}, kind | cudaArraySurfaceLoadStore);
    extent = {WIDTH, std::max<size_t>(heights[geometry], 1), std::max<size_t>(depths[geometry], 1)};
    for (size_t i = 0; i < BYTES * extent.height * extent.depth; i++) bytes.push_back(i + 1 + i / 256);
    copy(cudaMemcpyHostToDevice);
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = array;
    cudaCreateSurfaceObject(&object, &resource);
  }
  ~Surface() { cudaDestroySurfaceObject(object), cudaFreeArray(array); }

  void copy(cudaMemcpyKind kind) {
    cudaMemcpy3DParms copy = {};
    (kind == cudaMemcpyHostToDevice ? copy.srcPtr : copy.dstPtr) = cudaPitchedPtr{bytes.data(), BYTES, WIDTH, extent.height};
    (kind == cudaMemcpyHostToDevice ? copy.dstArray : copy.srcArray) = array;
    copy.extent = extent, copy.kind = kind;
    cudaMemcpy3D(&copy);
  }
};

template <class T, cudaSurfaceBoundaryMode MODE> void exercise(const char *name, void *buffer) {
  printf("%-5s %2zu bytes:", name, sizeof(T));
  for (int geometry = LINE; geometry <= CUBE; geometry++) {
    Surface surface{Geometry(geometry)};
    std::vector<unsigned char> values(THREADS * sizeof(T));
    read<T, MODE><<<1, THREADS>>>(surface.object, Geometry(geometry), (T *)buffer);
    cudaMemcpy(values.data(), buffer, values.size(), cudaMemcpyDeviceToHost);
    write<T, MODE><<<1, 1>>>(surface.object, Geometry(geometry), (T *)buffer);
    surface.copy(cudaMemcpyDeviceToHost);
    printf(" %08x/%08x", digest(values), digest(surface.bytes));
  }
  printf(" %s\n", cudaGetErrorName(cudaGetLastError()));
}

template <class... T> void exercise_all(void *buffer) {
  (exercise<T, cudaBoundaryModeZero>("zero", buffer), ...);
  (exercise<T, cudaBoundaryModeClamp>("clamp", buffer), ...);
}

int main() {
  void *buffer;
  cudaMalloc(&buffer, THREADS * 16);
  exercise_all<unsigned char, short, uchar2, float, uchar4, int2, ushort4, uint4>(buffer);
  Surface surface{PLANE};
  read<float, cudaBoundaryModeTrap><<<1, THREADS>>>(surface.object, PLANE, (float *)buffer);
  printf("trap: %s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
