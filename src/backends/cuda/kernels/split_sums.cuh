#pragma once

// The end of a tile whose depth is split over a cluster. The runs of one warp at one row and group are a
// piece. Pieces are dealt out to the blocks: each receives all partial sums of its own, adds them in a fixed
// order, and runs the epilogue.

#include "hopper.cuh"
#include "warp_tile.cuh"

template <class Epilogue, int kWarps, int kColumns, int kSplit>
class SplitSums {
 public:
  INLINE SplitSums(const char* inbox, Barrier received) : inbox_(inbox), received_(received) {}

  // Starts the epilogue's loads.
  INLINE void begin(const Epilogue& epilogue, const Product& product, const TileOrigin& origin) {
    UNROLL for (int turn = 0; turn < kTurns; ++turn) {
      const int piece = slot_at(turn) * kSplit + rank();
      const int row = piece / kPiecesPerWarp * 16 + piece % 2 * 8 + lane() / 4;
      Share& share = shares_[turn];
      share.row = slot_at(turn) < kSlots ? product.output_row(origin, row) : kNoRow;
      share.run = origin.column / kLanes + piece % kPiecesPerWarp / 2 * 4 + lane() % 4;
      share.columns = epilogue.fetch(share.run);
      share.elements = epilogue.fetch(share.row, share.run);
    }
  }

  template <class Partial>
  INLINE void finish(const Epilogue& epilogue, const Partial& partial, int64 patience) const {
    UNROLL for (int own = 0; own < kPiecesPerWarp; ++own) {
      const uint32 piece = threadIdx.x / 32 * kPiecesPerWarp + own;
      float values[kLanes];
      partial.read_run(own % 2, own / 2, values);
      UNROLL for (int first = 0; first < kLanes; first += 4) {
        send(piece % kSplit, shared_address(place(rank(), piece / kSplit, first)), values + first, received_);
      }
    }
    received_.wait(0, patience);
    UNROLL for (int turn = 0; turn < kTurns; ++turn) {
      if (slot_at(turn) >= kSlots) break;
      float totals[kLanes] = {};
      UNROLL for (int sender = 0; sender < kSplit; ++sender) {
        UNROLL for (int first = 0; first < kLanes; first += 4) {
          const float4 part = *place(sender, slot_at(turn), first);
          totals[first] += part.x;
          totals[first + 1] += part.y;
          totals[first + 2] += part.z;
          totals[first + 3] += part.w;
        }
      }
      const Share& share = shares_[turn];
      epilogue.finish(share.row, share.run, totals, share.columns, share.elements);
    }
  }

 private:
  static constexpr int kLanes = Epilogue::kLanes;
  static constexpr int kPiecesPerWarp = 2 * kColumns / (4 * kLanes);
  static constexpr int kSlots = kWarps * kPiecesPerWarp / kSplit;  // The pieces that one block finishes.
  static constexpr int kTurns = divide_up(kSlots, kWarps);
  static_assert(kLanes % 4 == 0 && kSlots * kSplit == kWarps * kPiecesPerWarp);

  struct Share {
    Index row, run;
    typename Epilogue::Columns columns;
    typename Epilogue::Elements elements;
  };

  static INLINE int rank() { return blockIdx.x % kSplit; }
  static INLINE int lane() { return threadIdx.x % 32; }
  static INLINE int slot_at(int turn) { return turn * kWarps + threadIdx.x / 32; }

  // Where this lane's four values from `first` on arrive.
  INLINE const float4* place(int sender, int slot, int first) const {
    return reinterpret_cast<const float4*>(inbox_) + ((sender * kSlots + slot) * kLanes + first) / 4 * 32 +
           lane();
  }

  const char* inbox_;
  Barrier received_;
  Share shares_[kTurns];
};
