// Kokkos's own unit tests of ranges, teams and scratch memory, one feature at a time.
#include <TestCuda_Category.hpp>

#include <incremental/Test01_execspace.hpp>
#include <incremental/Test02_atomic_host.hpp>
#include <incremental/Test03a_MemorySpace_malloc.hpp>
#include <incremental/Test03b_MemorySpace_free.hpp>
#include <incremental/Test05_ParallelReduce_RangePolicy.hpp>
#include <incremental/Test06_ParallelFor_MDRangePolicy.hpp>
#include <incremental/Test08_deep_copy.hpp>
#include <incremental/Test10_HierarchicalBasics.hpp>
#include <incremental/Test11a_ParallelFor_TeamThreadRange.hpp>
#include <incremental/Test11b_ParallelFor_TeamVectorRange.hpp>
#include <incremental/Test11c_ParallelFor_ThreadVectorRange.hpp>
#include <incremental/Test12a_ThreadScratch.hpp>
#include <incremental/Test12b_TeamScratch.hpp>
#include <incremental/Test13a_ParallelRed_TeamThreadRange.hpp>
#include <incremental/Test13b_ParallelRed_TeamVectorRange.hpp>
#include <incremental/Test13c_ParallelRed_ThreadVectorRange.hpp>
