#include "import/onnx/item.h"

#include "base/error.h"

namespace tenon::onnx {

DType Item::dtype() const {
  return std::visit([](const auto& content) { return content.dtype(); }, content_);
}

std::string Item::to_string() const {
  const Expr* tensor = std::get_if<Expr>(&content_);
  const std::string content =
      tensor != nullptr ? tensor->to_string() : fmt::format("a sequence of {}", dtype());
  return present_ ? fmt::format("an optional ({})", content) : content;
}

const Expr& Item::tensor() const {
  if (!is_tensor()) throw bad_input("it needs a tensor, but was given {}", *this);
  return std::get<Expr>(content_);
}

const Sequence& Item::sequence() const {
  if (present_ || is_tensor()) throw bad_input("it needs a sequence, but was given {}", *this);
  return std::get<Sequence>(content_);
}

Item Item::wrapped(const Expr& present) const {
  Item result = *this;
  result.present_ = present;
  return result;
}

Item Item::unwrapped() const {
  if (present_) require_all(*present_, "an optional that is present");
  Item result = *this;
  result.present_.reset();
  return result;
}

Exprs tensors_of(std::span<const Item> items) {
  Exprs tensors;
  for (const Item& item : items) tensors.push_back(item.tensor());
  return tensors;
}

Forms forms_of(std::span<const Item> items, const Emitter::Mark& start) {
  Forms forms;
  for (const Item& item : items) {
    Form& form = forms.emplace_back(Form{.is_optional = item.present().has_value()});
    if (const auto* sequence = std::get_if<Sequence>(&item.content())) form.sequence = sequence->form();
    if (!form.sequence || !form.sequence->sizes) continue;
    for (std::optional<ir::Dim>& size : *form.sequence->sizes) {
      if (size && !start.knows(*size)) size.reset();
    }
  }
  return forms;
}

Forms join_forms(const Forms& a, const Forms& b) {
  if (a.size() != b.size()) throw bad_input("it gives both {} and {} outputs", a.size(), b.size());
  Forms forms = a;
  for (size_t i = 0; i < forms.size(); ++i) {
    if (a[i].sequence.has_value() != b[i].sequence.has_value())
      throw bad_input("its output {} is both a tensor and a sequence", i);
    forms[i].is_optional |= b[i].is_optional;
    if (a[i].sequence) forms[i].sequence = a[i].sequence->joined(b[i].sequence.value());
  }
  return forms;
}

Exprs to_tensors(std::span<const Item> items, const Forms& forms) {
  Exprs tensors;
  for (size_t i = 0; i < items.size(); ++i) {
    if (const auto* sequence = std::get_if<Sequence>(&items[i].content())) {
      tensors.insert(tensors.end(), {sequence->values(), sequence->shapes()});
    } else {
      tensors.push_back(std::get<Expr>(items[i].content()));
    }
    if (forms[i].is_optional)
      tensors.push_back(items[i].present().value_or(truth_value(tensors.back().emitter(), true)));
  }
  return tensors;
}

Items from_tensors(const Exprs& tensors, const Forms& forms) {
  size_t position = 0;
  const auto next = [&] { return tensors.at(position++); };
  Items items;
  for (const Form& form : forms) {
    const Expr first = next();
    const Item item = form.sequence ? Item(Sequence(first, next(), *form.sequence)) : first;
    items.push_back(form.is_optional ? item.wrapped(next()) : item);
  }
  while (position < tensors.size()) items.emplace_back(next());
  return items;
}

}  // namespace tenon::onnx
