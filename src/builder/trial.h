#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "builder/assembly.h"
#include "builder/site.h"

namespace tenon::builder {

// One job by itself, on its real constants and on random inputs, where tactics are checked and timed.
class Trial {
 public:
  // Runs the plain tactic, whose result the others must match.
  Trial(const ir::Graph& graph, const lowering::Job& job, const ir::Bindings& bindings, const Choice& plain,
        const Site& site);

  // Throws if the result is wrong, or if anything but the output was written.
  void check(const Choice& choice, const backends::Executable& executable);

  double seconds(const Choice& choice, const backends::Executable& executable);

 private:
  backends::Address allocate(int64_t bytes);
  backends::Address upload(const Bytes& bytes);
  backends::Address random_operand(int operand);
  backends::Call call_for(const Choice& choice, const backends::Executable& executable,
                          backends::Address padded_output);
  void run(const backends::Call& call, backends::Address padded_output);
  bool wrote_outside_output();

  const ir::Graph& graph_;
  const lowering::Job& job_;
  const ir::Bindings& bindings_;
  const Site& site_;
  std::vector<backends::Buffer> memory_;
  std::vector<backends::Address> inputs_;
  std::map<std::string, backends::Address> packed_weights_;
  int64_t padded_bytes_;
  backends::Address expected_, actual_, fault_;
};

}  // namespace tenon::builder
