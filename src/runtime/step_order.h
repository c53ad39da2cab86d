#pragma once

#include <cstdint>
#include <vector>

namespace tenon::runtime {

// A partial order on steps 0, 1, ..., closed under transitivity, as a triangle of bits.
class StepOrder {
 public:
  // Adds the next step, which follows the earlier steps `after`. Returns those that no other of them implies,
  // ascending.
  std::vector<int> append(std::vector<int> after);

  bool precedes(int earlier, int later) const {
    return earlier < later && (ancestors_[later][earlier / 64] >> (earlier % 64) & 1) != 0;
  }

 private:
  std::vector<std::vector<uint64_t>> ancestors_;
};

}  // namespace tenon::runtime
