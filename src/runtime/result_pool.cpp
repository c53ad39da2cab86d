#include "runtime/result_pool.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "backends/allocation.h"
#include "runtime/schedule.h"

namespace tenon::runtime {
namespace {

// Four classes to each doubling: blocks waste under a quarter, and many shapes still make few classes.
int64_t size_class(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 4);
  return round_up(std::max<int64_t>(bytes, 1), std::max(step, kBufferAlignment));
}

}  // namespace

struct ResultPool::Shelves {
  size_t spares = 0;
  std::mutex mutex;
  std::map<int64_t, std::vector<backends::Buffer>> idle;  // By size class.
};

// The deleter of a block that is lent out. If the pool is gone or full, the block is freed.
struct ResultPool::Loan {
  std::weak_ptr<Shelves> home;
  int64_t size;
  backends::Buffer block;

  void operator()(std::byte* /*start*/) {
    backends::Buffer returned = std::move(block);
    const std::shared_ptr<Shelves> shelves = home.lock();
    if (shelves == nullptr) return;
    const std::scoped_lock lock(shelves->mutex);
    std::vector<backends::Buffer>& shelf = shelves->idle[size];
    if (shelf.size() < shelves->spares) shelf.push_back(std::move(returned));
  }
};

ResultPool::ResultPool(backends::Device& device, size_t spares, Source source)
    : device_(device), source_(source), shelves_(std::make_shared<Shelves>()) {
  shelves_->spares = spares;
}

backends::Buffer ResultPool::allocate(int64_t bytes) {
  try {
    return (device_.*source_)(bytes);
  } catch (const backends::OutOfMemory&) {
    const std::scoped_lock lock(shelves_->mutex);
    for (auto& [size, shelf] : shelves_->idle) shelf.clear();
  }
  return (device_.*source_)(bytes);
}

backends::Buffer ResultPool::take(int64_t bytes) {
  Loan loan{shelves_, size_class(bytes)};
  {
    const std::scoped_lock lock(shelves_->mutex);
    std::vector<backends::Buffer>& shelf = shelves_->idle[loan.size];
    shelf.reserve(shelves_->spares);  // So that giving back cannot throw.
    if (!shelf.empty()) {
      loan.block = std::move(shelf.back());
      shelf.pop_back();
    }
  }
  if (loan.block == nullptr) {
    loan.block = allocate(loan.size);
    ++allocations_;
  }
  std::byte* start = loan.block.get();
  return {start, std::move(loan)};
}

}  // namespace tenon::runtime
