// Thrust's transformations, reductions, scans and compactions.
#include <thrust/adjacent_difference.h>
#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/extrema.h>
#include <thrust/find.h>
#include <thrust/gather.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/logical.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/replace.h>
#include <thrust/reverse.h>
#include <thrust/scan.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include "sweep.h"

template <class T> void elementwise(int n) {
  auto a = numbers<T>(n, 100), b = numbers<T>(n, 100), wanted = a;
  auto da = upload(a), db = upload(b), out = da;
  thrust::transform(da.begin(), da.end(), db.begin(), out.begin(), Larger());
  std::transform(a.begin(), a.end(), b.begin(), wanted.begin(), Larger());
  expect("transform", same(out, wanted));
  thrust::replace_if(out.begin(), out.end(), IsLarge(), T(7));
  std::replace_if(wanted.begin(), wanted.end(), IsLarge(), T(7));
  expect("replace_if", same(out, wanted));
  thrust::reverse(out.begin(), out.end());
  std::reverse(wanted.begin(), wanted.end());
  expect("reverse", same(out, wanted));
  auto map = numbers<int>(n, n);
  auto dmap = upload(map);
  thrust::gather(dmap.begin(), dmap.end(), da.begin(), out.begin());
  for (int i = 0; i < n; i++) wanted[i] = a[map[i]];
  expect("gather", same(out, wanted));
  thrust::adjacent_difference(da.begin(), da.end(), out.begin());
  std::adjacent_difference(a.begin(), a.end(), wanted.begin());
  expect("adjacent_difference", same(out, wanted));
}

template <class T> void reductions(int n) {
  auto a = numbers<T>(n, 100), b = numbers<T>(n, 3);
  auto da = upload(a), db = upload(b);
  expect("reduce", thrust::reduce(da.begin(), da.end()) == std::accumulate(a.begin(), a.end(), T()));
  expect("inner_product", thrust::inner_product(da.begin(), da.end(), db.begin(), T()) ==
                              std::inner_product(a.begin(), a.end(), b.begin(), T()));
  expect("count_if", thrust::count_if(da.begin(), da.end(), IsLarge()) == std::count_if(a.begin(), a.end(), IsLarge()));
  expect("min_element",
         thrust::min_element(da.begin(), da.end()) - da.begin() == std::min_element(a.begin(), a.end()) - a.begin());
  expect("find", thrust::find(da.begin(), da.end(), T(99)) - da.begin() == std::find(a.begin(), a.end(), T(99)) - a.begin());
}

template <class T> void scans(int n) {
  auto a = numbers<T>(n, 100), wanted = a;
  auto keys = numbers<int>(n, 2);
  auto da = upload(a), out = da;
  auto dkeys = upload(keys), out_keys = dkeys;
  thrust::inclusive_scan(da.begin(), da.end(), out.begin());
  std::partial_sum(a.begin(), a.end(), wanted.begin());
  expect("inclusive_scan", same(out, wanted));
  thrust::exclusive_scan(da.begin(), da.end(), out.begin(), T(5), Larger());
  std::exclusive_scan(a.begin(), a.end(), wanted.begin(), T(5), Larger());
  expect("exclusive_scan", same(out, wanted));

  std::vector<T> totals;
  for (int i = 0; i < n; i++) {
    if (i == 0 || keys[i] != keys[i - 1]) totals.push_back(T());
    wanted[i] = totals.back() += a[i];
  }
  thrust::inclusive_scan_by_key(dkeys.begin(), dkeys.end(), da.begin(), out.begin());
  expect("inclusive_scan_by_key", same(out, wanted));
  auto ends = thrust::reduce_by_key(dkeys.begin(), dkeys.end(), da.begin(), out_keys.begin(), out.begin());
  expect("reduce_by_key", same(out, totals, ends.second - out.begin()));
}

template <class T> void compactions(int n) {
  auto a = numbers<T>(n, 100), runs = numbers<T>(n, 2);
  auto da = upload(a), out = da;
  std::vector<T> wanted;
  std::copy_if(a.begin(), a.end(), std::back_inserter(wanted), IsLarge());
  expect("copy_if", same(out, wanted, thrust::copy_if(da.begin(), da.end(), out.begin(), IsLarge()) - out.begin()));
  thrust::stable_partition(da.begin(), da.end(), IsLarge());
  std::stable_partition(a.begin(), a.end(), IsLarge());
  expect("stable_partition", same(da, a));
  out = upload(runs);
  runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
  expect("unique", same(out, runs, thrust::unique(out.begin(), out.end()) - out.begin()));
}

template <class T> void all(int n) { elementwise<T>(n); reductions<T>(n); scans<T>(n); compactions<T>(n); }

int main() {
  SWEEP(all, unsigned char); SWEEP(all, int); SWEEP(all, long long); SWEEP(all, float); SWEEP(all, double);
  return verdict();
}
