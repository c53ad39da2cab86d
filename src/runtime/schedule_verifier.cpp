// The check of a schedule. It shares no code with the planner.

#include <algorithm>
#include <bitset>
#include <map>

#include "base/error.h"
#include "runtime/schedule.h"

namespace tenon::runtime {
namespace {

constexpr int kWordBits = 512;
using Word = std::bitset<kWordBits>;

struct Accesses {
  std::vector<int> readers, writers;  // Entries.
};

class Verifier {
 public:
  Verifier(const Schedule& schedule, const Plan& plan, const ir::Bindings& bindings)
      : schedule_(schedule), plan_(plan), bindings_(bindings) {}

  void run() {
    check_entries();
    find_predecessors();
    check_data();
    check_arena();
  }

 private:
  void check_entries() const {
    std::vector<int> expected;
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      if (plan_.steps[step].elements.evaluate(bindings_) > 0) expected.push_back(step);
    }
    if (!std::ranges::equal(schedule_.entries, expected, {}, &Schedule::Entry::step)) {
      throw check_failed("the schedule does not list the plan's {} non-empty steps in order",
                         expected.size());
    }
    for (int entry = 0; entry < std::ssize(expected); ++entry) {
      for (const int earlier : schedule_.entries[entry].after) {
        if (earlier < 0 || earlier >= entry) {
          throw check_failed("step {} waits for a step that is not an earlier one", step_of(entry));
        }
      }
    }
  }

  void find_predecessors() {
    for (const Schedule::Entry& entry : schedule_.entries) {
      std::vector<Word> waited(earlier_.size() / kWordBits + 1);
      for (const int direct : entry.after) {
        for (size_t word = 0; word < earlier_[direct].size(); ++word) waited[word] |= earlier_[direct][word];
        waited[direct / kWordBits].set(direct % kWordBits);
      }
      earlier_.push_back(std::move(waited));
    }
  }

  void check_data() {
    for (int entry = 0; entry < std::ssize(schedule_.entries); ++entry) {
      if (!plan_.runs_branches_side_by_side && entry > 0)
        require_order(entry - 1, entry, "the plan is serial");
      const std::vector<Location>& operands = plan_.steps[step_of(entry)].operands;
      for (const Location& read : std::span(operands).first(operands.size() - 1)) {
        Accesses& buffer = accesses_[{read.space, read.buffer}];
        for (const int writer : buffer.writers) require_order(writer, entry, "it reads that step's result");
        if (!buffer.writers.empty()) buffer.readers.push_back(entry);
      }
      const Location& written = operands.back();
      if (written.space == Location::Space::kInput || written.space == Location::Space::kConstant) {
        throw check_failed("step {} writes to an input or a constant", step_of(entry));
      }
      accesses_[{written.space, written.buffer}].writers.push_back(entry);
    }
  }

  void check_arena() const {
    struct Placed {
      int64_t begin, end;
      const Accesses* accesses;
    };
    TENON_ASSERT(schedule_.offsets.size() == plan_.arena_buffers.size());
    std::vector<Placed> placed;
    for (const auto& [key, accesses] : accesses_) {
      if (key.first != Location::Space::kArena || accesses.writers.empty()) continue;
      const int64_t begin = schedule_.offsets.at(key.second);
      const int64_t end = begin + plan_.arena_buffers[key.second].evaluate(bindings_);
      if (begin < 0 || begin % kBufferAlignment != 0 || end > schedule_.arena_bytes) {
        throw check_failed("buffer {} at bytes {} to {} is misaligned, or outside the arena of {} bytes",
                           key.second, begin, end, schedule_.arena_bytes);
      }
      placed.push_back({begin, end, &accesses});
    }
    std::ranges::sort(placed, {}, [](const Placed& buffer) { return buffer.accesses->writers.front(); });
    // A buffer that another has covered whole needs no more checks: later ones follow that other.
    std::vector<Placed> exposed;
    for (const Placed& young : placed) {
      for (const Placed& old : exposed) {
        if (std::max(old.begin, young.begin) >= std::min(old.end, young.end)) continue;
        for (const int writer : young.accesses->writers) {
          for (const int user : old.accesses->readers) require_order(user, writer, "it reuses its memory");
          for (const int user : old.accesses->writers) require_order(user, writer, "it reuses its memory");
        }
      }
      std::erase_if(exposed,
                    [&](const Placed& old) { return young.begin <= old.begin && old.end <= young.end; });
      exposed.push_back(young);
    }
  }

  void require_order(int first, int second, std::string_view reason) const {
    if (first < second && earlier_[second][first / kWordBits][first % kWordBits]) return;
    throw check_failed("the schedule has a race: step {} does not wait for step {}, though {}",
                       step_of(second), step_of(first), reason);
  }

  int step_of(int entry) const { return schedule_.entries[entry].step; }

  const Schedule& schedule_;
  const Plan& plan_;
  const ir::Bindings& bindings_;
  std::vector<std::vector<Word>> earlier_;  // By entry: a bit for each that must finish before it starts.
  std::map<std::pair<Location::Space, int>, Accesses> accesses_;
};

}  // namespace

void verify(const Schedule& schedule, const Plan& plan, const ir::Bindings& bindings) {
  Verifier(schedule, plan, bindings).run();
}

}  // namespace tenon::runtime
