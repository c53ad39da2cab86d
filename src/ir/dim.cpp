// Dim as a polynomial. Division, min, max and proofs of range are in dim_division.cpp and dim_bounds.cpp.

#include "ir/dim.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/archive.h"
#include "base/error.h"

namespace tenon::ir {
namespace {

[[noreturn]] void overflow() { throw bad_input("a size does not fit in 64 bits"); }

int64_t checked_sum(int64_t a, int64_t b) {
  if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) overflow();
  return a + b;
}

int64_t checked_product(int64_t a, int64_t b) {
  const auto wrapped = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  // Sizes are seldom so large that they need the division.
  if (std::in_range<int32_t>(a) && std::in_range<int32_t>(b)) return wrapped;
  if (a == -1 ? b == INT64_MIN : a != 0 && wrapped / a != b) overflow();
  return wrapped;
}

// By degree first, which makes it a monomial order: long division relies on that to end.
std::strong_ordering compare_monomials(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() <=> b.factors.size();
  return a.factors <=> b.factors;
}

template <class Predicate>
bool any_leaf(const Dim& dim, const Predicate& predicate) {
  for (const Term& term : dim.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom.is_leaf() ? predicate(atom)
                         : any_leaf(atom.left, predicate) || any_leaf(atom.right, predicate)) {
        return true;
      }
    }
  }
  return false;
}

Dim combine(Atom::Kind kind, const Dim& left, const Dim& right) {
  if (kind == Atom::Kind::kFloorDiv) return floor_div(left, right);
  return kind == Atom::Kind::kMin ? min(left, right) : max(left, right);
}

int64_t evaluate_atom(const Atom& atom, std::span<const int64_t> symbols,
                      std::span<const int64_t> variables) {
  if (atom.is_leaf()) {
    const auto values = atom.kind == Atom::Kind::kSymbol ? symbols : variables;
    TENON_ASSERT(static_cast<size_t>(atom.number) < values.size());
    return values[atom.number];
  }
  const int64_t left = atom.left.evaluate(symbols, variables);
  const int64_t right = atom.right.evaluate(symbols, variables);
  if (atom.kind == Atom::Kind::kFloorDiv)
    return right == -1 ? checked_product(left, -1) : floor_div(left, right);
  return atom.kind == Atom::Kind::kMin ? std::min(left, right) : std::max(left, right);
}

std::string atom_text(const Atom& atom, std::span<const std::string> names) {
  if (atom.kind == Atom::Kind::kVariable) return fmt::format("i{}", atom.number);
  if (atom.kind == Atom::Kind::kSymbol) {
    return atom.number < std::ssize(names) ? names[atom.number] : fmt::format("s{}", atom.number);
  }
  const char* function = atom.kind == Atom::Kind::kFloorDiv ? "div"
                         : atom.kind == Atom::Kind::kMin    ? "min"
                                                            : "max";
  return fmt::format("{}({}, {})", function, atom.left.to_string(names), atom.right.to_string(names));
}

}  // namespace

Dim::Dim(Atom atom) : terms_(std::make_shared<const std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

Dim Dim::symbol(int number) { return Dim(Atom{Atom::Kind::kSymbol, number}); }

Dim Dim::variable(int number, const Dim& extent) {
  return extent == 1 ? Dim(0) : Dim(Atom{Atom::Kind::kVariable, number, extent});
}

Dim Dim::sum_of(std::vector<Term> terms, int64_t constant) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return std::is_gt(compare_monomials(a, b)); });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_sum(constant, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_sum(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim sum(constant);
  if (!merged.empty()) sum.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return sum;
}

int64_t Dim::constant() const {
  TENON_ASSERT(is_constant());
  return constant_;
}

std::span<const Term> Dim::terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t constant = checked_sum(a.constant_, b.constant_);
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.constant_ = constant;
    return sum;
  }
  std::vector<Term> terms = *a.terms_;
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return Dim::sum_of(std::move(terms), constant);
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  // Each factor that is a sum can double the length.
  constexpr int64_t kMaxAtoms = 1 << 15;
  if (!a.is_constant() && !b.is_constant() &&
      a.length() * std::ssize(b.terms()) + b.length() * std::ssize(a.terms()) > kMaxAtoms)
    throw bad_input("the formula of a size may have at most {} atoms, but this has more; fix more sizes",
                    kMaxAtoms);
  std::vector<Term> terms;
  for (const Term& right : b.terms())
    terms.push_back({checked_product(a.constant_, right.coefficient), right.factors});
  for (const Term& left : a.terms()) {
    terms.push_back({checked_product(left.coefficient, b.constant_), left.factors});
    for (const Term& right : b.terms()) {
      Term& product = terms.emplace_back(Term{checked_product(left.coefficient, right.coefficient)});
      std::merge(left.factors.begin(), left.factors.end(), right.factors.begin(), right.factors.end(),
                 std::back_inserter(product.factors));
    }
  }
  return Dim::sum_of(std::move(terms), checked_product(a.constant_, b.constant_));
}

std::strong_ordering compare_forms(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return a.constant_ <=> b.constant_;
  const auto left = a.terms();
  const auto right = b.terms();
  return std::lexicographical_compare_three_way(
      left.begin(), left.end(), right.begin(), right.end(), [](const Term& x, const Term& y) {
        return x.coefficient != y.coefficient ? x.coefficient <=> y.coefficient : compare_monomials(x, y);
      });
}

std::strong_ordering operator<=>(const Atom& a, const Atom& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.number != b.number) return a.number <=> b.number;
  const std::strong_ordering order = compare_forms(a.left, b.left);
  return std::is_neq(order) ? order : compare_forms(a.right, b.right);
}

int64_t Dim::evaluate(std::span<const int64_t> symbols, std::span<const int64_t> variables) const {
  int64_t sum = constant_;
  for (const Term& term : terms()) {
    int64_t product = term.coefficient;
    for (const Atom& atom : term.factors)
      product = checked_product(product, evaluate_atom(atom, symbols, variables));
    sum = checked_sum(sum, product);
  }
  return sum;
}

Dim Dim::substitute(const Replacement& replacement) const {
  Dim sum = constant_;
  for (const Term& term : terms()) {
    Dim product = term.coefficient;
    for (const Atom& atom : term.factors) {
      if (!atom.is_leaf()) {
        product *= combine(atom.kind, atom.left.substitute(replacement), atom.right.substitute(replacement));
      } else if (const std::optional<Dim> value = replacement(atom)) {
        product *= *value;
      } else {
        product *= atom.kind == Atom::Kind::kSymbol
                       ? Dim(atom)
                       : variable(atom.number, atom.left.substitute(replacement));
      }
    }
    sum += product;
  }
  return sum;
}

Dim Dim::with_variable(int number, const Dim& value) const {
  return substitute([&](const Atom& leaf) {
    return leaf.kind == Atom::Kind::kVariable && leaf.number == number ? std::optional(value) : std::nullopt;
  });
}

Dim Dim::with_symbols(std::span<const Dim> values) const {
  return substitute([&](const Atom& leaf) {
    return leaf.kind == Atom::Kind::kSymbol ? std::optional(values[leaf.number]) : std::nullopt;
  });
}

int64_t Dim::length() const {
  int64_t atoms = 0;
  for (const Term& term : terms()) {
    for (const Atom& atom : term.factors) atoms += atom.length();
  }
  return atoms;
}

bool Atom::uses_variables() const {
  return kind == Kind::kVariable || left.uses_variables() || right.uses_variables();
}

bool Dim::uses_variables() const {
  return any_leaf(*this, [](const Atom& leaf) { return leaf.kind == Atom::Kind::kVariable; });
}

bool Dim::uses_variable(int number) const {
  return any_leaf(
      *this, [=](const Atom& leaf) { return leaf.kind == Atom::Kind::kVariable && leaf.number == number; });
}

std::optional<Dim> Dim::stride_of(int variable) const {
  std::vector<Term> stride;
  for (Term term : terms()) {
    const size_t power = std::erase_if(term.factors, [=](const Atom& atom) {
      return atom.kind == Atom::Kind::kVariable && atom.number == variable;
    });
    if (power > 1 || sum_of({term}).uses_variable(variable)) return std::nullopt;
    if (power == 1) stride.push_back(std::move(term));
  }
  return sum_of(std::move(stride));
}

bool Dim::is_multiple_of(int64_t factor) const {
  return constant_ % factor == 0 &&
         std::ranges::all_of(terms(), [=](const Term& term) { return term.coefficient % factor == 0; });
}

std::string Dim::to_string(std::span<const std::string> symbol_names) const {
  std::string text;
  const auto append = [&](int64_t coefficient, std::vector<std::string> factors) {
    const std::string digits = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (digits != "1" || factors.empty()) factors.insert(factors.begin(), digits);
    const char* sign = text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    text += fmt::format("{}{}", sign, fmt::join(factors, "*"));
  };
  for (const Term& term : terms()) {
    std::vector<std::string> factors;
    for (const Atom& atom : term.factors) factors.push_back(atom_text(atom, symbol_names));
    append(term.coefficient, std::move(factors));
  }
  if (constant_ != 0 || text.empty()) append(constant_, {});
  return text;
}

static auto fields_of(Atom& atom) { return std::tie(atom.kind, atom.number, atom.left, atom.right); }
static auto fields_of(Term& term) { return std::tie(term.coefficient, term.factors); }

void Dim::write_to(ArchiveWriter& archive) const {
  archive.write(constant_);
  archive.write(std::vector(terms().begin(), terms().end()));
}

Dim Dim::read_from(ArchiveReader& archive) {
  const auto constant = archive.next<int64_t>();
  return sum_of(archive.next<std::vector<Term>>(), constant);
}

}  // namespace tenon::ir
