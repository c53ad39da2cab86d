#include "passes/common_subexpressions.h"

#include "base/archive.h"
#include "base/format.h"

namespace tenon::passes {

std::string expression_key(const ir::Op& op, const std::vector<ir::Value>& inputs) {
  // Larger tensors are weights, which are known by their address and never read.
  constexpr size_t kMaxComparedBytes = 256;
  const Archive archive = to_archive(op, inputs);
  std::string key(archive.structure.text());
  for (const Bytes& blob : archive.blobs) {
    key +=
        blob.size() <= kMaxComparedBytes ? std::string(blob.text()) : fmt::to_string(fmt::ptr(blob.data()));
  }
  return key;
}

}  // namespace tenon::passes
