// Thrust's sorts, merges, searches and set operations.
#include <thrust/binary_search.h>
#include <thrust/merge.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>

#include "sweep.h"

// Too wide for a radix sort, and with padding.
struct Record {
  double weight;
  char tag;
  Record() = default;
  __host__ __device__ explicit Record(unsigned n) : weight(n / 4), tag(n % 4) {}
  __host__ __device__ bool operator<(const Record& other) const {
    return weight < other.weight || (weight == other.weight && tag < other.tag);
  }
  __host__ __device__ bool operator==(const Record& other) const { return weight == other.weight && tag == other.tag; }
};

template <class T> void all(int n) {
  auto a = numbers<T>(n, 30000), b = numbers<T>(n / 2 + 1, 30000);
  auto da = upload(a), db = upload(b), keys = da;
  std::vector<int> order(n);
  std::iota(order.begin(), order.end(), 0);
  auto dorder = upload(order);
  thrust::stable_sort_by_key(keys.begin(), keys.end(), dorder.begin(), Descending());
  std::stable_sort(order.begin(), order.end(), [&](int i, int j) { return a[j] < a[i]; });
  expect("stable_sort_by_key", same(dorder, order));

  thrust::sort(da.begin(), da.end()); thrust::sort(db.begin(), db.end());
  std::sort(a.begin(), a.end()); std::sort(b.begin(), b.end());
  expect("sort", same(da, a) && same(db, b));

  std::vector<int> places;
  for (T value : b) places.push_back(std::lower_bound(a.begin(), a.end(), value) - a.begin());
  thrust::lower_bound(da.begin(), da.end(), db.begin(), db.end(), dorder.begin());
  expect("lower_bound", same(dorder, places, places.size()));

  thrust::device_vector<T> out(a.size() + b.size());
  std::vector<T> wanted;
#define COMBINE(name)                                                                 \
  wanted.clear();                                                                     \
  std::name(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(wanted));      \
  expect(#name, same(out, wanted, thrust::name(da.begin(), da.end(), db.begin(), db.end(), out.begin()) - out.begin()))
  COMBINE(merge); COMBINE(set_union); COMBINE(set_intersection); COMBINE(set_difference);
}

int main() {
  SWEEP(all, short); SWEEP(all, float); SWEEP(all, Record);
  return verdict();
}
