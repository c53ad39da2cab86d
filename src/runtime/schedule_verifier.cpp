// The check of a schedule. It shares no code with the planner, and compares every pair that could race.

#include <algorithm>
#include <map>

#include "base/error.h"
#include "runtime/schedule.h"

namespace tenon::runtime {
namespace {

struct Accesses {
  std::vector<int> readers, writers;  // Entries.
};

class Verifier {
 public:
  Verifier(const Schedule& schedule, const Plan& plan, const ir::Bindings& bindings)
      : schedule_(schedule), plan_(plan), bindings_(bindings) {}

  void run() {
    check_entries();
    find_successors();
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

  void find_successors() {
    const int count = static_cast<int>(schedule_.entries.size());
    follows_.assign(count, std::vector<bool>(count));
    for (int first = 0; first < count; ++first) {
      std::vector<bool>& reached = follows_[first];
      for (int later = first + 1; later < count; ++later) {
        reached[later] = std::ranges::any_of(schedule_.entries[later].after, [&](int earlier) {
          return earlier == first || reached[earlier];
        });
      }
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
    for (auto old = placed.begin(); old != placed.end(); ++old) {
      for (auto young = old + 1; young != placed.end(); ++young) {
        if (std::max(old->begin, young->begin) >= std::min(old->end, young->end)) continue;
        for (const int writer : young->accesses->writers) {
          for (const int user : old->accesses->readers) require_order(user, writer, "it reuses its memory");
          for (const int user : old->accesses->writers) require_order(user, writer, "it reuses its memory");
        }
      }
    }
  }

  void require_order(int first, int second, std::string_view reason) const {
    if (follows_[first][second]) return;
    throw check_failed("the schedule has a race: step {} does not wait for step {}, though {}",
                       step_of(second), step_of(first), reason);
  }

  int step_of(int entry) const { return schedule_.entries[entry].step; }

  const Schedule& schedule_;
  const Plan& plan_;
  const ir::Bindings& bindings_;
  std::vector<std::vector<bool>> follows_;  // [a][b]: entry b cannot start before entry a has finished.
  std::map<std::pair<Location::Space, int>, Accesses> accesses_;
};

}  // namespace

void verify(const Schedule& schedule, const Plan& plan, const ir::Bindings& bindings) {
  Verifier(schedule, plan, bindings).run();
}

}  // namespace tenon::runtime
