#pragma once

#include <cstdint>

#include "ir/tensor.h"

namespace tenon::backends {

// How far actual values are from expected ones.
struct Difference {
  // Over the floats that are finite on both sides, and over 8-bit integers, which may be codes.
  double squared_error = 0, squared_expected = 0;
  double largest_error = 0, largest_expected = 0;
  // Floats where NaN or an infinity is not matched in place; integers and bools that differ at all.
  int64_t mismatches = 0;
  int64_t count = 0;

  // `floor` is the magnitude per element under which errors count as absolute.
  double relative_l2(double floor) const;
  double worst_element(double floor) const;
};

// E4M3 is compared as the floats that it stands for.
Difference difference(DType dtype, const std::byte* expected, const std::byte* actual, int64_t count);

// Floats of different types are compared in the wider one.
Difference difference(const ir::Tensor& expected, const ir::Tensor& actual);

}  // namespace tenon::backends
