#include "backends/cuda/formula.h"

#include <map>

#include "base/error.h"

namespace tenon::backends::cuda {

using ir::Atom;
using ir::Dim;

std::string FormulaWriter::invariant(const Dim& value) const {
  if (!value.is_constant())
    return fmt::format("{}({})", is_wide ? "uint64" : "uint32", kernel.size(value, is_wide));
  return is_wide ? fmt::format("{}ull", static_cast<uint64_t>(value.constant()))
                 : fmt::format("{}u", static_cast<uint32_t>(value.constant()));
}

std::string FormulaWriter::atom(const Atom& atom) const {
  if (atom.kind == Atom::Kind::kVariable) {
    return is_wide ? fmt::format("uint64({})", name_of_variable(atom.number)) : name_of_variable(atom.number);
  }
  const std::string left = (*this)(atom.left);
  const std::string right = (*this)(atom.right);
  if (atom.kind == Atom::Kind::kMin) return fmt::format("signed_min({}, {})", left, right);
  if (atom.kind == Atom::Kind::kMax) return fmt::format("signed_max({}, {})", left, right);
  TENON_ASSERT(atom.kind == Atom::Kind::kFloorDiv);
  return fmt::format("{}({}, {})", known_nonnegative(atom.left) ? "quotient" : "signed_quotient", left,
                     right);
}

std::string FormulaWriter::operator()(const Dim& formula) const {
  // Terms with the same variables share one coefficient, however many symbols it has.
  std::map<std::vector<Atom>, Dim> coefficients;
  if (formula.constant_term() != 0 || formula.is_constant()) coefficients[{}] = formula.constant_term();
  for (const ir::Term& term : formula.terms()) {
    std::vector<Atom> varying;
    ir::Term fixed{term.coefficient};
    for (const Atom& factor : term.factors)
      (factor.uses_variables() ? varying : fixed.factors).push_back(factor);
    coefficients[varying] += fixed.factors.empty() ? Dim(fixed.coefficient) : Dim::sum_of({fixed});
  }
  std::vector<std::string> terms;
  for (const auto& [factors, coefficient] : coefficients) {
    std::vector<std::string> parts;
    if (coefficient != 1 || factors.empty()) parts.push_back(invariant(coefficient));
    for (const Atom& factor : factors) parts.push_back(atom(factor));
    terms.push_back(fmt::format("{}", fmt::join(parts, " * ")));
  }
  return terms.size() == 1 ? terms[0] : fmt::format("({})", fmt::join(terms, " + "));
}

}  // namespace tenon::backends::cuda
