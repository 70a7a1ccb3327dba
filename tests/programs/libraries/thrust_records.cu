// flags: --extended-lambda
// Thrust on records: a comparison sort, searches, set operations and keyed scans.
#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <thrust/partition.h>
#include <thrust/scan.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "../kit.h"

struct Record { short group, flag; int amount; };
constexpr int COUNT = 3001;

int main() {
  const auto on = thrust::device;
  Buffer<Record> records(COUNT, [](size_t) { return Record{short(next_random() % 90), short(next_random() % 3), int(next_random() % 999)}; });
  Record *begin = records, *end = begin + COUNT;
  thrust::stable_sort(on, begin, end, [] __device__(Record a, Record b) { return a.group < b.group; });
  Record *middle = thrust::stable_partition(on, begin, end, [] __device__(Record r) { return r.flag == 1; });
  records.show("ordered");

  Buffer<int> groups(COUNT), amounts(COUNT), common(COUNT), wanted(50, below(100)), places(50);
  const int first = middle - begin;
  thrust::transform(on, begin, end, groups.data, [] __device__(Record r) -> int { return r.group; });
  thrust::transform(on, begin, end, amounts.data, [] __device__(Record r) -> int { return r.amount; });
  thrust::exclusive_scan_by_key(on, groups.data, groups.data + COUNT, amounts.data, amounts.data);
  const int *last = thrust::set_intersection(on, groups.data, groups.data + first, groups.data + first, groups.data + COUNT, common.data);
  thrust::upper_bound(on, groups.data, groups.data + first, wanted.data, wanted.data + 50, places.data);
  printf("%d flagged, %d in common\n", first, int(last - common.data));
  amounts.show("running totals"), places.show("places");
}
