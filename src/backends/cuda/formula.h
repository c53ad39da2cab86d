#pragma once

#include <functional>
#include <string>

#include "backends/cuda/kernel_writer.h"

namespace tenon::backends::cuda {

// Writes index formulas as unsigned expressions. A term may wrap where the whole does not, and a negative
// value compares as a huge one, so that one test checks both ends of a range. The host works out each part
// that has no variable.
struct FormulaWriter {
  KernelWriter& kernel;
  std::function<std::string(int variable)> name_of_variable;
  bool is_wide = false;

  std::string operator()(const ir::Dim& formula) const;

 private:
  std::string invariant(const ir::Dim& value) const;
  std::string atom(const ir::Atom& atom) const;
};

}  // namespace tenon::backends::cuda
