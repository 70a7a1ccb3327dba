// Operands of small integers, whose sums are exact in any order, and a summary of results that hides their last digits.
#pragma once
#include <cmath>
#include <cuComplex.h>
#include <cuda_runtime.h>

#include "../kit.h"

template <class T> T number(double re, double = 0) { return T(float(re)); }
template <> inline double number(double re, double) { return re; }
template <> inline float2 number(double re, double im) { return {float(re), float(im)}; }
template <> inline double2 number(double re, double im) { return {re, im}; }

template <class T> double2 parts(T value) { return {double(float(value)), 0}; }
inline double2 parts(double value) { return {value, 0}; }
inline double2 parts(float2 value) { return {value.x, value.y}; }
inline double2 parts(double2 value) { return value; }

inline int small() { return int(next_random() % 7) - 3; }

template <class T> T small_number(size_t) {
  const int re = small();
  return number<T>(re, small());
}

// With a leading dimension, the diagonal is made large, so that every solve is well conditioned.
template <class T> struct Operand : Buffer<T> {
  explicit Operand(size_t size, size_t ld = 0)
      : Buffer<T>(size, [=](size_t i) { return ld && i % (ld + 1) == 0 ? number<T>(32) : small_number<T>(i); }) {}
  Operand(std::initializer_list<T> values) : Buffer<T>(values.size(), [&](size_t i) { return values.begin()[i]; }) {}
};

template <class T> void show(const char *what, int status, const Buffer<T> &result, double scale = 10) {
  double re = 0, im = 0;
  const std::vector<T> values = result.read();
  for (size_t i = 0; i < values.size(); i++) re += parts(values[i]).x * (i % 13 + 1), im += parts(values[i]).y * (i % 11 + 1);
  // The offset keeps exact halves and quarters away from a tie.
  printf("%s: %d %ld %ld\n", what, status, lround(re * scale + 0.01), lround(im * scale + 0.01));
}

template <class T> struct Pointers : Buffer<T *> {
  Pointers(T *first, size_t stride, size_t count) : Buffer<T *>(count, [=](size_t i) { return first + (count - 1 - i) * stride; }) {}
};

#define STATUS(call) printf("%s: %d\n", #call, int(call))
