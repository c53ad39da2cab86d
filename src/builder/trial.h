#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "builder/assembly.h"
#include "builder/site.h"

namespace tenon::builder {

// A job's constants, in each arrangement that a candidate wants.
class TrialConstants {
 public:
  // The operand, and the name of its packing.
  using Key = std::pair<int, std::string>;
  static Key key_of(int operand, const backends::Tactic& tactic) {
    return {operand, operand == 1 ? packing_of(tactic) : ""};
  }

  // Starts on those that the tactic needs.
  void prepare(const ir::Graph& graph, const lowering::Job& job, const backends::Tactic& tactic,
               const Site& site);
  const Bytes& get(const Key& key) const { return arranged_.at(key).get(); }

 private:
  std::map<Key, std::shared_future<Bytes>> arranged_;
};

// One job by itself at one shape, on its real constants and on random inputs, where tactics are checked and
// timed.
class Trial {
 public:
  Trial(const ir::Graph& graph, const lowering::Job& job, const TrialConstants& constants,
        const ir::Bindings& bindings, const Site& site);

  // Runs the tactic whose result the others must match.
  void expect_result_of(const backends::Tactic& tactic, const backends::Executable& executable);

  // For a chain: runs a kernel for each stage, which takes its weights unpacked.
  void expect_result_of(std::span<const backends::Executable* const> stages);

  // Throws if the result is wrong, or if anything but the output was written.
  void check(const backends::Tactic& tactic, const backends::Executable& executable);

  double seconds(const backends::Tactic& tactic, const backends::Executable& executable);

 private:
  backends::Address allocate(int64_t bytes);
  backends::Address constant_operand(int operand, const backends::Tactic& tactic);
  backends::Address random_operand(int operand);
  backends::Call call_for(const backends::Tactic& tactic, const backends::Executable& executable,
                          backends::Address padded_output);
  void run(const backends::Call& call, backends::Address padded_output);
  bool wrote_outside_output();

  const ir::Graph& graph_;
  const lowering::Job& job_;
  const TrialConstants& constants_;
  const ir::Bindings& bindings_;
  const Site& site_;
  std::vector<backends::Buffer> memory_;
  std::vector<backends::Address> inputs_;  // Null for constants.
  std::map<TrialConstants::Key, backends::Address> uploaded_;
  int64_t padded_bytes_;
  backends::Address expected_, actual_, fault_;
};

}  // namespace tenon::builder
