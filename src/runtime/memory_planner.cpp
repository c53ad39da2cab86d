#include "runtime/memory_planner.h"

#include <algorithm>
#include <utility>

namespace tenon::runtime {
namespace {

// Buffers that are more steps apart than this neither compete for the device nor meet in its cache. The limit
// keeps planning linear in the number of steps.
constexpr int kNearbySteps = 64;

// Attempts to bring an arena down to the live bytes.
constexpr int kPackingRounds = 12;

struct Neighbours {
  std::vector<int> alive;     // Alive with it: must not share its memory.
  std::vector<int> parallel;  // Sharing would make one branch wait for another.
  std::vector<int> freed;     // Shortly before its birth, and free to share.
};

struct Extent {
  int64_t begin, end;

  int64_t shared_with(const Extent& other) const {
    return std::max<int64_t>(0, std::min(end, other.end) - std::max(begin, other.begin));
  }
};

class Planner {
 public:
  Planner(std::span<const Lifetime> buffers, const StepOrder& data_order)
      : buffers_(buffers), neighbours_(buffers.size()) {
    for (int buffer = 0; buffer < std::ssize(buffers); ++buffer) {
      if (buffers[buffer].bytes > 0) by_birth_.push_back(buffer);
    }
    std::ranges::stable_sort(by_birth_, {}, [&](int buffer) { return buffers[buffer].first(); });
    find_neighbours(data_order);
  }

  Placement plan() const {
    Placement best = pack(/*parts_branches=*/true);
    if (best.arena_bytes > live_bytes_) {
      Placement tight = pack(/*parts_branches=*/false);
      if (tight.arena_bytes < best.arena_bytes) best = std::move(tight);
    }
    for (const int buffer : by_birth_) best.offsets[buffer] = best_offset(buffer, best);
    best.arena_bytes = 0;
    for (const int buffer : by_birth_)
      best.arena_bytes = std::max(best.arena_bytes, extent(buffer, best).end);
    return best;
  }

 private:
  void find_neighbours(const StepOrder& data_order) {
    std::vector<int> nearby;
    for (const int buffer : by_birth_) {
      const Lifetime& born = buffers_[buffer];
      std::erase_if(nearby, [&](int old) { return buffers_[old].last() + kNearbySteps < born.first(); });
      int64_t live = born.bytes;
      for (const int old : nearby) {
        if (buffers_[old].last() >= born.first()) {
          live += buffers_[old].bytes;
          neighbours_[buffer].alive.push_back(old);
          neighbours_[old].alive.push_back(buffer);
        } else if (is_done_before(buffers_[old], born, data_order)) {
          neighbours_[buffer].freed.push_back(old);
        } else {
          neighbours_[buffer].parallel.push_back(old);
          neighbours_[old].parallel.push_back(buffer);
        }
      }
      live_bytes_ = std::max(live_bytes_, live);
      nearby.push_back(buffer);
    }
  }

  static bool is_done_before(const Lifetime& old, const Lifetime& born, const StepOrder& order) {
    return std::ranges::all_of(old.users, [&](int user) {
      return std::ranges::all_of(born.writers, [&](int writer) { return order.precedes(user, writer); });
    });
  }

  // Largest first, each as low as it fits. Buffers that end above the live bytes go first in the next round.
  Placement pack(bool parts_branches) const {
    std::vector<int> order = by_birth_;
    std::ranges::stable_sort(order, std::greater(), [&](int buffer) { return buffers_[buffer].bytes; });
    Placement best;
    for (int round = 0; round < kPackingRounds; ++round) {
      const Placement attempt = first_fit(order, parts_branches);
      if (round == 0 || attempt.arena_bytes < best.arena_bytes) best = attempt;
      if (best.arena_bytes == live_bytes_) break;
      std::stable_partition(order.begin(), order.end(),
                            [&](int buffer) { return extent(buffer, attempt).end > live_bytes_; });
    }
    return best;
  }

  Placement first_fit(const std::vector<int>& order, bool parts_branches) const {
    Placement placement{std::vector<int64_t>(buffers_.size()), 0, live_bytes_};
    std::vector<bool> is_placed(buffers_.size());
    std::vector<Extent> taken;
    for (const int buffer : order) {
      taken.clear();
      const auto avoid = [&](const std::vector<int>& others) {
        for (const int other : others) {
          if (is_placed[other]) taken.push_back(extent(other, placement));
        }
      };
      avoid(neighbours_[buffer].alive);
      if (parts_branches) avoid(neighbours_[buffer].parallel);
      placement.offsets[buffer] = gaps(taken, buffers_[buffer].bytes, INT64_MAX).front().begin;
      placement.arena_bytes = std::max(placement.arena_bytes, extent(buffer, placement).end);
      is_placed[buffer] = true;
    }
    return placement;
  }

  // The free extents below `limit` that hold at least `bytes`, ascending.
  static std::vector<Extent> gaps(std::vector<Extent>& taken, int64_t bytes, int64_t limit) {
    std::ranges::sort(taken, {}, &Extent::begin);
    std::vector<Extent> found;
    int64_t begin = 0;
    for (const Extent& next : taken) {
      if (next.begin - begin >= bytes) found.push_back({begin, next.begin});
      begin = std::max(begin, next.end);
    }
    if (limit - begin >= bytes) found.push_back({begin, limit});
    return found;
  }

  // The cheapest place for one buffer while all others, and the arena's size, stay as they are.
  int64_t best_offset(int buffer, const Placement& placement) const {
    const Neighbours& near = neighbours_[buffer];
    const int64_t bytes = buffers_[buffer].bytes;
    std::vector<Extent> taken;
    for (const int other : near.alive) taken.push_back(extent(other, placement));

    std::vector<int64_t> wishes;
    for (const int other : near.freed) wishes.push_back(placement.offsets[other]);
    for (const int other : near.parallel) wishes.push_back(extent(other, placement).end);
    std::vector<int64_t> candidates;
    for (const Extent& gap : gaps(taken, bytes, placement.arena_bytes)) {
      candidates.insert(candidates.end(), {gap.begin, gap.end - bytes});
      std::ranges::copy_if(wishes, std::back_inserter(candidates),
                           [&](int64_t wish) { return wish > gap.begin && wish < gap.end - bytes; });
    }
    std::ranges::sort(candidates);
    candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());

    int64_t best = placement.offsets[buffer];
    auto best_cost = cost(buffer, best, placement);
    for (const int64_t offset : candidates) {
      if (const auto its_cost = cost(buffer, offset, placement); its_cost < best_cost) {
        best = offset;
        best_cost = its_cost;
      }
    }
    return best;
  }

  // The branches that would wait, and then how cold the memory is.
  std::pair<int, double> cost(int buffer, int64_t offset, const Placement& placement) const {
    const Extent own{offset, offset + buffers_[buffer].bytes};
    int waits = 0;
    for (const int other : neighbours_[buffer].parallel) {
      if (own.shared_with(extent(other, placement)) > 0) ++waits;
    }
    double warmth = 0;
    for (const int other : neighbours_[buffer].freed) {
      const int age = buffers_[buffer].first() - buffers_[other].last();
      warmth = std::max(warmth, static_cast<double>(own.shared_with(extent(other, placement))) / age);
    }
    return {waits, -warmth};
  }

  Extent extent(int buffer, const Placement& placement) const {
    return {placement.offsets[buffer], placement.offsets[buffer] + buffers_[buffer].bytes};
  }

  std::span<const Lifetime> buffers_;
  std::vector<int> by_birth_;
  std::vector<Neighbours> neighbours_;
  int64_t live_bytes_ = 0;
};

}  // namespace

Placement place(std::span<const Lifetime> buffers, const StepOrder& data_order) {
  return Planner(buffers, data_order).plan();
}

}  // namespace tenon::runtime
