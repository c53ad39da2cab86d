#include "backends/cpu/row_routines.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "ir/routine_math.h"

namespace tenon::backends::cpu {
namespace {

using ir::ScalarOp;

// Calls body(T{}) for a type that is its own compute_type, and no bool.
template <class Body>
void with_number_type(DType type, const Body& body) {
  ir::with_element_type(type, [&]<class T>(T zero) {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) body(zero);
  });
}

template <class T>
T* operand(const Call& call, int position) {
  return reinterpret_cast<T*>(call.operands[position]);
}

// Threads share out rows, none of which depends on another.
class RowRoutine : public Routine {
 public:
  void run(const Call& call, Workers& workers) const final {
    constexpr int64_t kElementsPerItem = 1024;
    const int64_t chunk = ceil_div(kElementsPerItem, length_);
    workers.share(ceil_div(rows_, chunk), seconds_, [&](Workers::Share& share) {
      while (const std::optional<int64_t> item = share.next()) {
        for (int64_t row = *item * chunk; row < std::min(rows_, (*item + 1) * chunk); ++row)
          run_row(call, row, share.scratch());
      }
    });
  }

 protected:
  // The rows are those of one operand.
  RowRoutine(const ir::Task& task, int operand, const ir::Bindings& bindings)
      : type_(task.operands[operand].dtype),
        length_(task.operands[operand].shape.back().evaluate(bindings)),
        rows_(ir::product(task.operands[operand].shape).evaluate(bindings) / length_),
        seconds_(row_routine_seconds(task, bindings)) {}

  DType type() const { return type_; }
  int64_t length() const { return length_; }

 private:
  virtual void run_row(const Call& call, int64_t row, std::byte* scratch) const = 0;

  DType type_;
  int64_t length_, rows_;
  double seconds_;
};

class Cumulation final : public RowRoutine {
 public:
  Cumulation(const ir::Task& task, const ir::Bindings& bindings)
      : RowRoutine(task, 0, bindings), adds_(task.routine_as<ir::Cumulate>()->op == ScalarOp::kAdd) {}

  ScratchSize scratch_size() const override { return {}; }

 private:
  void run_row(const Call& call, int64_t row, std::byte* /*scratch*/) const override {
    with_number_type(type(), [&]<class T>(T) {
      using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
      const T* x = operand<T>(call, 0) + row * length();
      T* y = operand<T>(call, 1) + row * length();
      Total total = adds_ ? 0 : 1;
      for (int64_t i = 0; i < length(); ++i) {
        total = adds_ ? total + static_cast<Total>(x[i]) : total * static_cast<Total>(x[i]);
        y[i] = static_cast<T>(total);
      }
    });
  }

  bool adds_;
};

// A number that ascends with the value.
template <class T>
uint64_t sort_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~uint64_t{0};
    const auto magnitude = std::bit_cast<uint64_t>(std::abs(double{value}));
    return value < 0 ? kSign - magnitude : kSign + magnitude;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

class Sorting final : public RowRoutine {
 public:
  Sorting(const ir::Task& task, const ir::Bindings& bindings)
      : RowRoutine(task, 0, bindings),
        count_(task.output().shape.back().evaluate(bindings)),
        flip_(task.routine_as<ir::Sort>()->descending ? ~uint64_t{0} : 0) {}

  ScratchSize scratch_size() const override { return {.per_thread = length() * int64_t{sizeof(Entry)}}; }

 private:
  struct Entry {
    uint64_t key;
    int64_t position;

    bool operator<(const Entry& other) const {
      return key != other.key ? key < other.key : position < other.position;
    }
  };

  void run_row(const Call& call, int64_t row, std::byte* scratch) const override {
    auto* entries = reinterpret_cast<Entry*>(scratch);
    with_number_type(type(), [&]<class T>(T) {
      const T* x = operand<T>(call, 0) + row * length();
      for (int64_t i = 0; i < length(); ++i) entries[i] = {sort_key(x[i]) ^ flip_, i};
    });
    // The rows of a Scatter often ascend already.
    if (!std::is_sorted(entries, entries + length())) sort_front(entries, entries + length());
    std::transform(entries, entries + count_, operand<int64_t>(call, 1) + row * count_,
                   [](const Entry& entry) { return entry.position; });
  }

  void sort_front(Entry* first, Entry* last) const {
    // A small heap turns most entries away with one comparison.
    constexpr int64_t kHeapFraction = 64;
    if (count_ * kHeapFraction <= length()) return std::partial_sort(first, first + count_, last);
    std::nth_element(first, first + count_, last);
    std::sort(first, first + count_);
  }

  int64_t count_;
  uint64_t flip_;
};

class Suppression final : public RowRoutine {
 public:
  Suppression(const ir::Task& task, const ir::Bindings& bindings) : RowRoutine(task, 1, bindings) {}

  ScratchSize scratch_size() const override { return {.per_thread = length() * int64_t{sizeof(Box)}}; }

 private:
  using Box = std::array<float, 4>;

  void run_row(const Call& call, int64_t row, std::byte* scratch) const override {
    const Box* boxes = operand<Box>(call, 0) + row * length();
    const uint8_t* eligible = operand<uint8_t>(call, 1) + row * length();
    const float threshold = *operand<float>(call, 2);
    const int64_t limit = *operand<int64_t>(call, 3);
    bool* is_kept = operand<bool>(call, 4) + row * length();
    auto* kept = reinterpret_cast<Box*>(scratch);
    for (int64_t i = 0, count = 0; i < length(); ++i) {
      const auto covers = [&](const Box& other) {
        return ir::overlaps(other.data(), boxes[i].data(), threshold);
      };
      is_kept[i] = eligible[i] != 0 && count < limit && std::none_of(kept, kept + count, covers);
      if (is_kept[i]) kept[count++] = boxes[i];
    }
  }
};

// One thread makes the updates in turn, and so has no use for their order.
class Scattering final : public Routine {
 public:
  Scattering(const ir::Task& task, const ir::Bindings& bindings)
      : kind_(task.routine_as<ir::Scatter>()->kind),
        type_(task.output().dtype),
        rows_(task.output().shape[0].evaluate(bindings)),
        columns_(task.output().shape[1].evaluate(bindings)),
        updates_(task.operands[1].shape[0].evaluate(bindings)) {}

  ScratchSize scratch_size() const override { return {}; }

  void run(const Call& call, Workers& /*workers*/) const override {
    const int64_t row_bytes = columns_ * size_of(type_);
    std::memcpy(call.operands[4], call.operands[0], rows_ * row_bytes);
    for (int64_t update = 0; update < updates_; ++update) {
      const int64_t row = operand<int64_t>(call, 2)[update];
      if (row < 0 || row >= rows_) continue;
      if (kind_ == ir::ScatterKind::kReplace) {
        std::memcpy(call.operands[4] + row * row_bytes, call.operands[1] + update * row_bytes, row_bytes);
        continue;
      }
      with_number_type(type_, [&]<class T>(T) {
        const T* terms = operand<T>(call, 1) + update * columns_;
        T* y = operand<T>(call, 4) + row * columns_;
        for (int64_t i = 0; i < columns_; ++i) y[i] = ir::apply_scalar(folding_op(kind_), y[i], terms[i]);
      });
    }
  }

 private:
  ir::ScatterKind kind_;
  DType type_;
  int64_t rows_, columns_, updates_;
};

}  // namespace

std::unique_ptr<Routine> prepare_row_routine(const ir::Task& task, const ir::Bindings& bindings) {
  if (task.routine_as<ir::Cumulate>() != nullptr) return std::make_unique<Cumulation>(task, bindings);
  if (task.routine_as<ir::Sort>() != nullptr) return std::make_unique<Sorting>(task, bindings);
  if (task.routine_as<ir::Suppress>() != nullptr) return std::make_unique<Suppression>(task, bindings);
  return std::make_unique<Scattering>(task, bindings);
}

double row_routine_seconds(const ir::Task& task, const ir::Bindings& bindings) {
  const bool compares = task.routine_as<ir::Sort>() != nullptr || task.routine_as<ir::Suppress>() != nullptr;
  return static_cast<double>(ir::product(task.operands[0].shape).evaluate(bindings)) *
         (compares ? 1e-8 : 1e-9);
}

}  // namespace tenon::backends::cpu
