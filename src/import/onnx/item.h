#pragma once

// What a name in an ONNX graph stands for: a tensor or a sequence, either of which may be optional.

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "import/onnx/sequence.h"

namespace tenon::onnx {

class Item {
 public:
  Item(const Expr& tensor) : content_(tensor) {}              // NOLINT(google-explicit-constructor)
  Item(Sequence sequence) : content_(std::move(sequence)) {}  // NOLINT(google-explicit-constructor)

  bool is_tensor() const { return !present_ && std::holds_alternative<Expr>(content_); }
  DType dtype() const;
  std::string to_string() const;

  // These throw if it is of another kind.
  const Expr& tensor() const;
  const Sequence& sequence() const;

  // As an optional. Where the bool scalar `present` is false, the content is only a placeholder.
  Item wrapped(const Expr& present) const;
  // Nothing unless it is an optional.
  const std::optional<Expr>& present() const { return present_; }
  // The content, with a check that it is present.
  Item unwrapped() const;
  const std::variant<Expr, Sequence>& content() const { return content_; }

 private:
  std::variant<Expr, Sequence> content_;
  std::optional<Expr> present_;
};

using Items = std::vector<Item>;

// Throws unless all are tensors.
Exprs tensors_of(std::span<const Item> items);

// How an item crosses the edge of a graph: as its tensor, or a sequence's values and shapes, and then, for an
// optional, whether it is present.
struct Form {
  std::optional<Sequence::Form> sequence;
  bool is_optional = false;

  friend bool operator==(const Form&, const Form&) = default;
};

using Forms = std::vector<Form>;

// With no symbol that was made after `start`.
Forms forms_of(std::span<const Item> items, const Emitter::Mark& start);
// What holds for both.
Forms join_forms(const Forms& a, const Forms& b);

Exprs to_tensors(std::span<const Item> items, const Forms& forms);
// Tensors beyond those that `forms` account for stay as they are.
Items from_tensors(const Exprs& tensors, const Forms& forms);

}  // namespace tenon::onnx
