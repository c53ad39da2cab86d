// What can be proved of a Dim's range, and min and max, which simplify by it.

#include <algorithm>

#include "ir/dim.h"

namespace tenon::ir {
namespace {

enum class Side { kLower, kUpper };

Side opposite(Side side) { return side == Side::kLower ? Side::kUpper : Side::kLower; }

bool known_nonnegative(const Atom& atom) {
  if (atom.is_leaf()) return true;
  if (atom.kind == Atom::Kind::kFloorDiv) return known_nonnegative(atom.left);
  if (atom.kind == Atom::Kind::kMin) return known_nonnegative(atom.left) && known_nonnegative(atom.right);
  return known_nonnegative(atom.left) || known_nonnegative(atom.right);
}

std::optional<Dim> bound(const Dim& value, Side side);

std::optional<Dim> bound(const Atom& atom, Side side) {
  if (!atom.uses_variables()) return Dim(atom);
  if (atom.kind == Atom::Kind::kVariable) return side == Side::kLower ? Dim(0) : atom.left - 1;
  const std::optional<Dim> left = bound(atom.left, side);
  const std::optional<Dim> right = bound(atom.right, side);
  if (!left || !right) return std::nullopt;
  if (atom.kind == Atom::Kind::kFloorDiv) {
    return atom.right.uses_variables() ? std::nullopt : std::optional(floor_div(*left, atom.right));
  }
  return atom.kind == Atom::Kind::kMin ? min(*left, *right) : max(*left, *right);
}

// A bound that uses no variable.
std::optional<Dim> bound(const Dim& value, Side side) {
  if (!value.uses_variables()) return value;
  Dim sum = value.constant_term();
  for (const Term& term : value.terms()) {
    const bool varies = std::ranges::any_of(term.factors, &Atom::uses_variables);
    Dim product = term.coefficient;
    for (const Atom& atom : term.factors) {
      // A product grows with each factor only if none is negative.
      if (varies && term.factors.size() > 1 && !known_nonnegative(atom)) return std::nullopt;
      const std::optional<Dim> extreme = bound(atom, term.coefficient > 0 ? side : opposite(side));
      if (!extreme) return std::nullopt;
      product *= *extreme;
    }
    sum += product;
  }
  return sum;
}

bool all_terms_nonnegative(const Dim& value) {
  const auto has_no_negative_factor = [](const Term& term) {
    return std::ranges::all_of(term.factors, [](const Atom& atom) { return known_nonnegative(atom); });
  };
  return value.constant_term() >= 0 &&
         std::ranges::all_of(value.terms(), [](const Term& term) { return term.coefficient > 0; }) &&
         std::ranges::all_of(value.terms(), has_no_negative_factor);
}

// Takes atoms out of a value, one by one, for what is known of each. The search doubles at each min and max,
// so it has a budget.
class Prover {
 public:
  bool is_nonnegative(const Dim& value) {
    if (all_terms_nonnegative(value)) return true;
    const Term* term = --steps_left_ < 0 ? nullptr : find_outermost(value);
    if (term == nullptr) return false;
    const Atom& atom = term->factors.front();
    const int64_t coefficient = term->coefficient;
    const Dim rest = value - Dim::sum_of({*term});
    // min(a, b) is at most either operand, and max(a, b) at least either, so one that stands in will do.
    if (atom.kind != Atom::Kind::kFloorDiv)
      return is_nonnegative(rest + atom.left * coefficient) ||
             is_nonnegative(rest + atom.right * coefficient);
    // d * floor(a / d) lies from a - slack to a, and an integer is at least 0 if d times it is at least
    // -slack.
    const Dim slack = atom.right - 1;
    return is_nonnegative(rest * atom.right +
                          (coefficient > 0 ? atom.left - slack : atom.left) * coefficient + slack);
  }

 private:
  // Keeps products within 64 bits.
  static bool is_small(const Dim& value) {
    const auto fits = [](int64_t number) { return number > -(1 << 24) && number < 1 << 24; };
    return fits(value.constant_term()) && std::ranges::all_of(value.terms(), fits, &Term::coefficient);
  }

  // The longest goes first, since its operands may cancel the others.
  static const Term* find_outermost(const Dim& value) {
    const Term* found = nullptr;
    for (const Term& term : value.terms()) {
      const Atom& atom = term.factors.front();
      const bool can_go =
          atom.kind == Atom::Kind::kFloorDiv
              ? atom.right.is_constant() && is_small(value) && is_small(atom.left) && is_small(atom.right)
              : atom.kind == (term.coefficient > 0 ? Atom::Kind::kMax : Atom::Kind::kMin);
      if (can_go && term.factors.size() == 1 &&
          (found == nullptr || atom.length() > found->factors[0].length()))
        found = &term;
    }
    return found;
  }

  int steps_left_ = 32;
};

Dim commutative(Atom::Kind kind, const Dim& a, const Dim& b) {
  return Dim(std::is_lt(compare_forms(a, b)) ? Atom{kind, 0, a, b} : Atom{kind, 0, b, a});
}

}  // namespace

bool known_nonnegative(const Dim& value) {
  if (value.uses_variables() && all_terms_nonnegative(value)) return true;
  const std::optional<Dim> lowest = bound(value, Side::kLower);
  return lowest && Prover().is_nonnegative(*lowest);
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.constant(), b.constant());
  if (known_at_most(a, b)) return a;
  return known_at_most(b, a) ? b : commutative(Atom::Kind::kMin, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.constant(), b.constant());
  if (known_at_most(a, b)) return b;
  return known_at_most(b, a) ? a : commutative(Atom::Kind::kMax, a, b);
}

}  // namespace tenon::ir
