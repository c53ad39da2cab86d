#include "backends/cpu/tile.h"

#include <atomic>
#include <memory>

namespace tenon::backends::cpu {

Frame::Frame(const TileProgram& program, std::span<const Address> operands, const Call& call,
             std::byte* scratch)
    : program_(program),
      operands_(operands),
      call_(call),
      scratch_(scratch),
      slots_(reinterpret_cast<Slot*>(scratch + program.slots_place)) {
  std::uninitialized_fill_n(slots_, program.operations.size(), Slot{});
}

void Frame::run_tile(Interval rows, Interval columns, AnchorBlock anchor) {
  move(kRows, rows_, rows);
  if ((program_.tiling.reduced & kColumns) == 0) move(kColumns, columns_, columns);
  anchor_ = anchor;
  update(std::span(&program_.root, 1));
}

void Frame::report_fault() const {
  std::atomic_ref(*reinterpret_cast<uint32_t*>(call_.fault))
      .store(call_.fault_code, std::memory_order_relaxed);
}

}  // namespace tenon::backends::cpu
