// A few sequences walk together, so that each step is one small matrix product that reads the weights once.

#include "backends/cpu/recurrence.h"

#include <algorithm>

#include "backends/cpu/simd.h"
#include "ir/routine_math.h"

namespace tenon::backends::cpu {
namespace {

constexpr int64_t kMostRows = 2 * kProductRows;

// Packed weights are panels, by direction and then gate. Each gate is padded with zeros to whole panels.
struct Layout {
  int64_t directions, units, gates;

  int64_t pitch() const { return round_up(units, kPanelWidth); }
  int64_t gate_size() const { return pitch() * units; }
  int64_t size() const { return directions * gates * gate_size(); }

  template <class T>
  void pack(const T* weights, T* packed) const {
    for (int64_t gate = 0; gate < directions * gates; ++gate) {
      for (int64_t first = 0; first < units; first += kPanelWidth) {
        const int64_t width = std::min(kPanelWidth, units - first);
        for (int64_t k = 0; k < units; ++k, packed += kPanelWidth) {
          const T* from = weights + ((gate / gates * units + k) * gates + gate % gates) * units + first;
          std::fill(std::copy_n(from, width, packed), packed + kPanelWidth, 0);
        }
      }
    }
  }
};

Layout layout_of(const ir::Task& task, const ir::Bindings& bindings) {
  const ir::Extents shape = ir::evaluate(task.operands[1].shape, bindings);
  return {shape[0], shape[1], task.routine_as<ir::Recurrence>()->gates()};
}

// One direction's cell. It steps `rows` sequences at once, and each array has a row of pitch() for each.
template <class T>
struct CellStep {
  const ir::Recurrence& op;
  Layout layout;
  bool is_simd;
  const T* weights;
  const T* extras;
  int64_t rows;
  T* scratch;

  // The states, a spare array, and the gates.
  static constexpr int kArrays = 7;
  T* array(int64_t number) const { return scratch + number * rows * layout.pitch(); }
  T* gate(int64_t number) const { return array(3 + number); }

  // Calls body(position in an array, row, unit).
  template <class Body>
  void for_each_unit(const Body& body) const {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = row * layout.pitch();
#ifndef __clang__
#pragma GCC ivdep
#endif
      for (int64_t unit = 0; unit < layout.units; ++unit) body(first + unit, row, unit);
    }
  }

  void project(const T* hidden, int64_t first_gate, int64_t count) const {
    // A single row has the gates side by side, as the product writes them.
    const int64_t together = rows == 1 ? count : 1;
    for (int64_t number = first_gate; number < first_gate + count; number += together)
      multiply(hidden, weights + number * layout.gate_size(), together * layout.pitch(), gate(number));
  }

  void multiply(const T* left, const T* panels, int64_t columns, T* out) const {
    const int64_t panel_pitch = layout.units * kPanelWidth;
    if constexpr (std::is_same_v<T, float>) {
      std::array<const float*, kMostRows> pieces{};
      for (int64_t row = 0; row < rows; ++row) pieces[row] = left + row * layout.pitch();
      if (is_simd) {
        return product_kernel()({.pieces = pieces.data(),
                                 .rows = rows,
                                 .segments = 1,
                                 .depth = layout.units,
                                 .weights = panels,
                                 .upcoming_weights = panels,
                                 .panels = columns / kPanelWidth,
                                 .panel_pitch = panel_pitch,
                                 .out = out});
      }
    }
    for (int64_t at = 0; at < rows * columns; ++at) {
      const T* column = panels + at % columns / kPanelWidth * panel_pitch + at % kPanelWidth;
      const T* row = left + at / columns * layout.pitch();
      out[at] = 0;
      for (int64_t k = 0; k < layout.units; ++k) out[at] += row[k] * column[k * kPanelWidth];
    }
  }

  void activate(const ir::Activation& activation, const T* from, T* to) const {
    const int64_t count = rows * layout.pitch();
    const bool is_tanh = activation.kind == ir::ActivationKind::kTanh;
    if (is_simd && (is_tanh || activation.kind == ir::ActivationKind::kSigmoid)) {
      const ir::ScalarOp function = is_tanh ? ir::ScalarOp::kTanh : ir::ScalarOp::kSigmoid;
      return lane_kernels().apply(function)(from, nullptr, nullptr, to, count);
    }
    for_each_unit([&](int64_t at, int64_t, int64_t) { to[at] = ir::activate(activation, from[at]); });
  }

  // Turns a gate's product into its value. x[row] is a sequence's input for this step.
  T* open(int64_t number, const ir::Activation& activation, const T* const* x) const {
    T* sums = gate(number);
    const int64_t first = number * layout.units;
    const auto clip = static_cast<T>(op.clip);
    for_each_unit([&](int64_t at, int64_t row, int64_t unit) {
      sums[at] = std::min(std::max(sums[at] + x[row][first + unit], -clip), clip);
    });
    activate(activation, sums, sums);
    return sums;
  }

  void step_simple(const T* const* x) const {
    project(array(0), 0, 1);
    std::copy_n(open(0, op.candidate, x), rows * layout.pitch(), array(0));
  }

  void step_gru(const T* const* x) const {
    const bool is_late = op.cell == ir::Cell::kGruLateReset;
    T* hidden = array(0);
    T* fresh = gate(2);
    project(hidden, 0, is_late ? 3 : 2);
    const T* update = open(0, op.gate, x);
    T* reset = open(1, op.gate, x);
    if (is_late) {
      for_each_unit(
          [&](int64_t at, int64_t, int64_t unit) { fresh[at] = reset[at] * (fresh[at] + extras[unit]); });
    } else {
      for_each_unit([&](int64_t at, int64_t, int64_t) { reset[at] *= hidden[at]; });
      project(reset, 2, 1);
      for_each_unit([&](int64_t at, int64_t, int64_t unit) { fresh[at] += extras[unit]; });
    }
    open(2, op.candidate, x);
    for_each_unit([&](int64_t at, int64_t, int64_t) {
      hidden[at] = (1 - update[at]) * fresh[at] + update[at] * hidden[at];
    });
  }

  void step_lstm(const T* const* x) const {
    T* hidden = array(0);
    T* cell = array(1);
    const auto open_peeping = [&](int64_t number) {
      T* sums = gate(number);
      const T* peepholes = extras + number * layout.units;
      for_each_unit([&](int64_t at, int64_t, int64_t unit) { sums[at] += peepholes[unit] * cell[at]; });
      return open(number, op.gate, x);
    };
    project(hidden, 0, 4);
    const T* input = open_peeping(0);
    T* forget = open_peeping(2);
    if (op.cell == ir::Cell::kCoupledLstm)
      for_each_unit([&](int64_t at, int64_t, int64_t) { forget[at] = 1 - input[at]; });
    const T* fresh = open(3, op.candidate, x);
    for_each_unit(
        [&](int64_t at, int64_t, int64_t) { cell[at] = forget[at] * cell[at] + input[at] * fresh[at]; });
    const T* output = open_peeping(1);
    activate(op.output, cell, hidden);
    for_each_unit([&](int64_t at, int64_t, int64_t) { hidden[at] *= output[at]; });
  }

  void step(const T* const* x) const {
    if (op.is_lstm()) return step_lstm(x);
    op.cell == ir::Cell::kSimple ? step_simple(x) : step_gru(x);
  }
};

template <class T>
class Walker final : public Routine {
 public:
  Walker(const ir::Task& task, Method method, const ir::Bindings& bindings)
      : op_(*task.routine_as<ir::Recurrence>()),
        method_(method),
        layout_(layout_of(task, bindings)),
        steps_(task.operands[0].shape[0].evaluate(bindings)),
        sequences_(task.operands[0].shape[1].evaluate(bindings)),
        seconds_(recurrence_seconds(task, method, bindings)) {}

  ScratchSize scratch_size() const override {
    return {method_ == Method::kPackedRecurrence ? 0 : layout_.size() * kBytes,
            CellStep<T>::kArrays * kMostRows * layout_.pitch() * kBytes};
  }

  void run(const Call& call, Workers& workers) const override {
    const T* weights = operand(call, 1);
    if (method_ != Method::kPackedRecurrence) {
      auto* packed = reinterpret_cast<T*>(workers.shared_scratch());
      layout_.pack(weights, packed);
      weights = packed;
    }
    const int64_t rows =
        std::min(ceil_div(sequences_, ceil_div(workers.size(), layout_.directions)), kMostRows);
    const int64_t groups = ceil_div(sequences_, rows);
    workers.share(layout_.directions * groups, seconds_, [&](Workers::Share& share) {
      while (const std::optional<int64_t> item = share.next()) {
        const int64_t direction = *item / groups;
        const int64_t first = *item % groups * rows;
        walk(call, direction, first,
             {op_, layout_, method_ != Method::kPlain,
              weights + direction * layout_.gates * layout_.gate_size(),
              operand(call, 3) + direction * 3 * layout_.units, std::min(rows, sequences_ - first),
              reinterpret_cast<T*>(share.scratch())});
      }
    });
  }

 private:
  static constexpr int64_t kBytes = sizeof(T);

  static T* operand(const Call& call, int position) { return reinterpret_cast<T*>(call.operands[position]); }

  void walk(const Call& call, int64_t direction, int64_t first, const CellStep<T>& cell) const {
    const int64_t units = layout_.units;
    const auto place = [&](int64_t time, int64_t row) {
      return ((time * sequences_ + first + row) * layout_.directions + direction) * units;
    };
    const auto state_row = [&](int state, int64_t row) { return cell.array(state) + row * layout_.pitch(); };
    const auto store_states = [&](int64_t row) {
      for (int state = 0; state < op_.states(); ++state)
        std::copy_n(state_row(state, row), units, operand(call, 5) + place(steps_ + state, row));
    };

    std::fill(cell.array(0), cell.array(CellStep<T>::kArrays), 0);
    std::array<int64_t, kMostRows> lengths{};
    for (int64_t row = 0; row < cell.rows; ++row) {
      lengths[row] =
          std::clamp<int64_t>(reinterpret_cast<int64_t*>(call.operands[4])[first + row], 0, steps_);
      for (int state = 0; state < op_.states(); ++state)
        std::copy_n(operand(call, 2) + place(state, row), units, state_row(state, row));
      if (lengths[row] == 0) store_states(row);
      for (int64_t time = lengths[row]; time < steps_; ++time)
        std::fill_n(operand(call, 5) + place(time, row), units, 0);
    }

    // A sequence that has ended walks on with the others, but stores nothing.
    const int64_t longest = std::ranges::max(lengths);
    std::array<const T*, kMostRows> x{};
    for (int64_t done = 0; done < longest; ++done) {
      const auto time = [&](int64_t row) {
        return op_.reversed == (direction == 0) ? std::max<int64_t>(lengths[row] - 1 - done, 0) : done;
      };
      for (int64_t row = 0; row < cell.rows; ++row)
        x[row] = operand(call, 0) + place(time(row), row) * layout_.gates;
      cell.step(x.data());
      for (int64_t row = 0; row < cell.rows; ++row) {
        if (done < lengths[row])
          std::copy_n(state_row(0, row), units, operand(call, 5) + place(time(row), row));
        if (done + 1 == lengths[row]) store_states(row);
      }
    }
  }

  ir::Recurrence op_;
  Method method_;
  Layout layout_;
  int64_t steps_, sequences_;
  double seconds_;
};

}  // namespace

std::unique_ptr<Routine> prepare_recurrence(const ir::Task& task, Method method,
                                            const ir::Bindings& bindings) {
  if (task.output().dtype == DType::kFp64) return std::make_unique<Walker<double>>(task, method, bindings);
  return std::make_unique<Walker<float>>(task, method, bindings);
}

Bytes pack_recurrent_weights(const ir::Task& task, const ir::Tensor& weights) {
  const Layout layout = layout_of(task, {});
  const size_t size = layout.size() * sizeof(float);
  const auto block = allocate_zeroed(size);
  layout.pack(weights.elements<float>().data(), reinterpret_cast<float*>(block.get()));
  return {block, size};
}

double recurrence_seconds(const ir::Task& task, Method method, const ir::Bindings& bindings) {
  const auto gates = static_cast<double>(ir::product(task.operands[0].shape).evaluate(bindings));
  const auto multiply_adds = static_cast<double>(task.multiply_adds().evaluate(bindings));
  return (method == Method::kPlain ? 10 : 1) * (1e-7 + gates * 1e-9 + multiply_adds * 5e-11);
}

}  // namespace tenon::backends::cpu
