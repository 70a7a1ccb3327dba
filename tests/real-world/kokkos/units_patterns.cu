// Kokkos's own unit tests of atomics, complex numbers, scans, graphs and streams.
#include <TestCuda_Category.hpp>

#include <TestAtomicOperations_int.hpp>
#include <TestComplex.hpp>
#include <TestScan.hpp>
#include <TestGraph.hpp>
#include <TestCrs.hpp>
#include <cuda/TestCuda_Spaces.cpp>
