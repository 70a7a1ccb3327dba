// Variables that start with no value, and rightly carry one from turn to turn of a loop.
#include <new>

#include "../common.h"

struct Wide { int parts[6]; };
struct Guard { int *count; __device__ ~Guard() { ++*count; } };

__device__ inline __attribute__((always_inline)) Wide filled(int value) {
  Wide result;
  for (int &part : result.parts) part = value;
  return result;
}

__device__ inline __attribute__((always_inline)) void by_goto(int *out, int &turn) {
  int older;
  {
  again:
    if (turn < 3) *out += older;
    older = turn;
  }
  if (--turn) goto again;
}

__global__ void carried(int *out, int turns) {
  int turn = 0, cleanups = 0;
  {
    int previous;
    while (true) {
      Guard guard{&cleanups};
      if (turn > 0) *out += previous;
      previous = turn;
      if (++turn % 2) continue;
      if (turn >= turns) break;
    }
  }
  {
    char last;
    do {
      char beside[3] = {1, 2, 3};
      if (turn < turns) *out += last;
      last = beside[turn % 3];
    } while (--turn);
  }
  for (int outer = 0; outer < 2; outer++) {
    int seen[2];
    int inner = 0;
  again:
    if (inner > 0) *out += seen[(inner - 1) % 2];
    seen[inner % 2] = outer;
    if (++inner < turns) goto again;
  }
  {
    int older;
  first_in_its_block:
    if (turn > 0) *out += older;
    older = turn;
    if (++turn < turns) goto first_in_its_block;
  }
  turn = 3;
  by_goto(out, turn);
  for (int kept, step = 0; step < turns; kept = step++)
    if (step > 0) *out += kept;
}

__global__ void built_in_place(int *out, int turns) {
  Wide first = filled(1), second;
  for (int turn = 0; turn < turns; turn++) {
    if (turn == 0) new (&second) Wide(filled(2));
    *out += first.parts[turn] + second.parts[turn];
  }
  for (int part : filled(3).parts) *out += part;
}

int main() {
  int *out = zeros<int>(1);
  carried<<<1, 1>>>(out, 4);
  built_in_place<<<1, 1>>>(out, 4);
  cudaFree(out);
}
