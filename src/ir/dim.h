#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"

namespace tenon {
class ArchiveReader;
class ArchiveWriter;
}  // namespace tenon

namespace tenon::ir {

struct Atom;
struct Term;

// The value of each symbol, by its number.
using Bindings = std::vector<int64_t>;

// An integer formula: a tensor's size, or an index in a loop nest. It is a polynomial over atoms, kept in one
// normal form, so equal Dims have equal values, and strides and offsets can be read off its terms.
class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(Atom atom);

  // A size that is known when the engine runs: at least 0, with no upper bound.
  static Dim symbol(int number);
  // A loop's counter: at least 0, and below `extent`.
  static Dim variable(int number, const Dim& extent);

  bool is_constant() const { return terms_ == nullptr; }
  int64_t constant() const;  // Needs is_constant().
  int64_t constant_term() const { return constant_; }
  std::span<const Term> terms() const;  // Without the constant term, in descending graded order.

  int64_t evaluate(std::span<const int64_t> symbols, std::span<const int64_t> variables = {}) const;

  // Replaces each symbol or variable for which `replacement` gives a value, and simplifies again.
  using Replacement = std::function<std::optional<Dim>(const Atom& leaf)>;
  Dim substitute(const Replacement& replacement) const;
  Dim with_variable(int number, const Dim& value) const;
  Dim with_symbols(std::span<const Dim> values) const;

  // How many atoms it has, at all depths.
  int64_t length() const;
  // A formula can double with each operator of a chain. One this long is given a symbol, bound during the
  // run.
  bool is_unwieldy() const { return length() > 128; }

  bool uses_variables() const;
  bool uses_variable(int number) const;
  // The `stride` for which this is `stride * variable + rest`, where neither part uses the variable.
  std::optional<Dim> stride_of(int variable) const;
  // True only if that holds for all values of the atoms.
  bool is_multiple_of(int64_t factor) const;

  std::string to_string(std::span<const std::string> symbol_names = {}) const;

  void write_to(ArchiveWriter& archive) const;
  static Dim read_from(ArchiveReader& archive);

  // Arithmetic that leaves 64 bits is an error.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }

  // Both compare forms, not values. To compare values, see known_at_most.
  friend std::strong_ordering compare_forms(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b) { return std::is_eq(compare_forms(a, b)); }

  // The sum of `constant` and any terms.
  static Dim sum_of(std::vector<Term> terms, int64_t constant = 0);

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Atom {
  enum class Kind : uint8_t { kSymbol, kVariable, kFloorDiv, kMin, kMax };

  Kind kind = Kind::kSymbol;
  int number = 0;   // Of a symbol or variable.
  Dim left, right;  // The operands. A variable keeps its extent in `left`.

  bool is_leaf() const { return kind == Kind::kSymbol || kind == Kind::kVariable; }
  int64_t length() const { return is_leaf() ? 1 : 1 + left.length() + right.length(); }
  bool uses_variables() const;

  friend std::strong_ordering operator<=>(const Atom& a, const Atom& b);
  friend bool operator==(const Atom& a, const Atom& b) = default;
};

struct Term {
  int64_t coefficient = 1;
  std::vector<Atom> factors;  // Sorted; a power repeats its atom.
};

// Divisors are sizes, so they are never negative. Where one is zero, the result is unspecified but harmless.
using tenon::ceil_div;
using tenon::floor_div;
using tenon::round_up;
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim round_up(const Dim& a, int64_t multiple);
Dim mod(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

// Proofs from the ranges of symbols and variables. False means "not known".
bool known_nonnegative(const Dim& value);
inline bool known_at_most(const Dim& a, const Dim& b) { return known_nonnegative(b - a); }
inline bool known_below(const Dim& a, const Dim& b) { return known_nonnegative(b - a - 1); }

}  // namespace tenon::ir
