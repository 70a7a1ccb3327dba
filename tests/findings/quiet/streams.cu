// Streams and the host that share memory, and do not race.
#include <semaphore.h>
#include <unistd.h>

#include "../common.h"

__global__ void column(int *matrix, const int *table, int *found, int which) {
  matrix[2 * threadIdx.x + which] = table[threadIdx.x];
  *found = 1;
}

__global__ void publish(int *data, volatile int *done) {
  *data = 7;
  __threadfence_system();
  *done = 1;
}

int main() {
  int *matrix = zeros<int>(64), *pinned, *table = unwritten<int>(32), *found = zeros<int>(1), ends[2];
  cudaMallocHost(&pinned, 40 * sizeof(int));
  for (int i = 0; i < 40; i++) pinned[i] = i;
  cudaStream_t streams[2];
  for (cudaStream_t &stream : streams) cudaStreamCreate(&stream);
  for (int which = 0; which < 2; which++) {
    cudaMemcpyAsync(table, pinned, 32 * sizeof(int), cudaMemcpyHostToDevice, streams[which]);
    column<<<1, 32, 0, streams[which]>>>(matrix, table, found, which);
    drain(streams[which]);
  }
  pinned[34] = pinned[5];
  if (pipe(ends) || write(ends[1], pinned, 16) != 16 || read(ends[0], pinned + 36, 16) != 16) return 1;

  sem_t over;
  sem_init(&over, 0, 0);
  for (cudaStream_t stream : streams) cudaLaunchHostFunc(stream, [](void *over) { sem_post((sem_t *)over); }, &over);
  for (int which = 0; which < 2; which++) sem_wait(&over);
  pinned[0] = pinned[34] + pinned[39];
  if (pinned[0] != 8) return 2;

  volatile int *done = pinned + 33;
  *done = 0;
  publish<<<1, 1, 0, streams[0]>>>(pinned + 32, done);
  drain(streams[0]);
  while (!*done) {}
  return pinned[32] != 7;
}
