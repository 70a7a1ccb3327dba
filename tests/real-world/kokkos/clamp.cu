// Counts the indices that land on a limit of 50 when clamped to it. None of the ten does.
#include <Kokkos_Core.hpp>
#include <cstdio>

struct Limits { int top; };

int count(const Limits* limits) {
  int found = 0;
  Kokkos::parallel_reduce(10, KOKKOS_LAMBDA(int i, int& sum) {
    int top = limits->top;
    int bin = max(min(i, top), 0);
    sum += bin == top;
  }, found);
  return found;
}

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::View<Limits, Kokkos::CudaUVMSpace> limits("limits");
  limits().top = 50;
  printf("%d\n", count(limits.data()));
}
