// CUB's device-wide algorithms.
#include <cub/cub.cuh>

#include "sweep.h"

// Asks how much scratch memory the algorithm needs, and then runs it.
#define RUN(algorithm, ...)                              \
  do {                                                   \
    size_t bytes = 0;                                    \
    cub::algorithm(nullptr, bytes, __VA_ARGS__);         \
    thrust::device_vector<char> scratch(bytes + 1);      \
    cub::algorithm(raw(scratch), bytes, __VA_ARGS__);    \
  } while (0)

template <class T> void whole(int n) {
  auto a = numbers<T>(n, 100), wanted = a;
  auto da = upload(a), out = da;
  thrust::device_vector<int> count(1), lengths(n);
  RUN(DeviceReduce::Max, raw(da), raw(out), n);
  expect("Max", out[0] == *std::max_element(a.begin(), a.end()));
  RUN(DeviceScan::ExclusiveSum, raw(da), raw(out), n);
  std::exclusive_scan(a.begin(), a.end(), wanted.begin(), T());
  expect("ExclusiveSum", same(out, wanted));

  wanted.clear();
  std::copy_if(a.begin(), a.end(), std::back_inserter(wanted), IsLarge());
  RUN(DeviceSelect::If, raw(da), raw(out), raw(count), n, IsLarge());
  expect("Select", same(out, wanted, count[0]));
  std::copy_if(a.rbegin(), a.rend(), std::back_inserter(wanted), [](T value) { return !IsLarge()(value); });
  RUN(DevicePartition::If, raw(da), raw(out), raw(count), n, IsLarge());
  expect("Partition", same(out, wanted));

  std::vector<int> bins(10), runs;
  for (T value : a) bins[int(value) / 10]++;
  thrust::device_vector<int> histogram(10);
  RUN(DeviceHistogram::HistogramEven, raw(da), raw(histogram), 11, T(0), T(100), n);
  expect("Histogram", same(histogram, bins));

  RUN(DeviceRadixSort::SortKeysDescending, raw(da), raw(out), n);
  std::sort(a.begin(), a.end(), Descending());
  expect("RadixSort", same(out, a));
  RUN(DeviceMergeSort::SortKeys, raw(da), n, Descending());
  expect("MergeSort", same(da, a));
  for (int i = 0; i < n; i++) i == 0 || a[i] != a[i - 1] ? runs.push_back(1) : void(runs.back()++);
  RUN(DeviceRunLengthEncode::Encode, raw(da), raw(out), raw(lengths), raw(count), n);
  expect("RunLengthEncode", same(lengths, runs, count[0]));
}

template <class T> void segmented(int n) {
  auto a = numbers<T>(n, 100), sorted = a;
  std::vector<int> borders = {0};
  std::vector<T> sums;
  for (int length = 0; borders.back() < n; length = (length * 3 + 1) % 3001) {
    int start = borders.back(), end = std::min(n, start + length);
    borders.push_back(end);
    sums.push_back(std::accumulate(a.begin() + start, a.begin() + end, T()));
    std::sort(sorted.begin() + start, sorted.begin() + end);
  }
  int segments = sums.size();
  auto da = upload(a), out = da, dsums = upload(std::vector<T>(segments));
  auto dborders = upload(borders);
  int *starts = raw(dborders), *ends = starts + 1;
  RUN(DeviceSegmentedReduce::Sum, raw(da), raw(dsums), segments, starts, ends);
  expect("SegmentedReduce", same(dsums, sums));
  RUN(DeviceSegmentedRadixSort::SortKeys, raw(da), raw(out), n, segments, starts, ends);
  expect("SegmentedRadixSort", same(out, sorted));
  out = da;
  RUN(DeviceSegmentedSort::SortKeys, raw(da), raw(out), n, segments, starts, ends);
  expect("SegmentedSort", same(out, sorted));
}

template <class T> void all(int n) { whole<T>(n); segmented<T>(n); }

int main() {
  SWEEP(all, unsigned long long); SWEEP(all, float);
  return verdict();
}
