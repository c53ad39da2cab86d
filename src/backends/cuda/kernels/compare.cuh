#pragma once

#include "memory.cuh"

// backends::Difference, for the elements of one block.
struct Difference {
  double squared_error, squared_expected, largest_error, largest_expected;
  int64 mismatches, count;
};

template <int kThreads, class T>
INLINE void compare(const T* expected, const T* actual, int64 count, double* parts) {
  Difference found{};
  for (int64 i = blockIdx.x * kThreads + threadIdx.x; i < count; i += gridDim.x * kThreads) {
    constexpr bool kIsFloat = !Integer<T> || kIsSame<T, e4m3>;
    if constexpr (!kIsFloat)
      found.mismatches += read<kComputed, BitsOf<T>>(expected + i) != read<kComputed, BitsOf<T>>(actual + i);
    if constexpr (kIsFloat || kIsSame<T, int8> || kIsSame<T, uint8>) {
      const double wanted = widen(expected[i]);
      const double given = widen(actual[i]);
      if (!isfinite(wanted) || !isfinite(given)) {
        found.mismatches += wanted != given && !(isnan(wanted) && isnan(given));
        continue;
      }
      found.squared_error += (given - wanted) * (given - wanted);
      found.squared_expected += wanted * wanted;
      found.largest_error = fmax(found.largest_error, fabs(given - wanted));
      found.largest_expected = fmax(found.largest_expected, fabs(wanted));
    }
  }
  const auto sum = [](auto value) {
    return fold_team<kThreads>(value, [](auto a, auto b) { return a + b; });
  };
  const auto largest = [](double value) {
    return fold_team<kThreads>(value, [](double a, double b) { return fmax(a, b); });
  };
  found = {sum(found.squared_error), sum(found.squared_expected), largest(found.largest_error),
           largest(found.largest_expected), sum(found.mismatches)};
  if (threadIdx.x == 0) reinterpret_cast<Difference*>(parts)[blockIdx.x] = found;
}
