#pragma once

// Convolution and matrix product on wgmma. One thread feeds a ring of stages through the copy engine, which
// also gathers a convolution's windows. It runs ahead: into the next tile during an epilogue, and into the
// weights while the step before this one still runs. Warpgroups multiply, and finish from their registers.

#include "split_sums.cuh"

template <class Tile>
class HopperProduct {
 public:
  INLINE HopperProduct(const Product& product, int stages, int64 patience)
      : product_(product),
        stages_(stages),
        patience_(patience),
        first_step_(steps() * (blockIdx.x % kSplit) / kSplit),
        end_step_(steps() * (blockIdx.x % kSplit + 1) / kSplit) {}

  template <class Epilogue>
  INLINE void run(const TensorMap& input, const TensorMap& weights, const Epilogue& epilogue) const {
    let_later_steps_start();
    // The shuffle tells the compiler that the whole warp agrees.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (warp == kWarps && is_elected()) {
      weights.prefetch();
      input.prefetch();
      init_barriers();
    }
    __syncthreads();
    if constexpr (kSplit > 1) sync_cluster();

    if (warp < kWarps) {
      consume(epilogue, warp);
    } else if (is_elected()) {
      produce(input, weights);
    }
  }

 private:
  static constexpr int kSplit = Tile::kSplit, kColumns = Tile::kColumns, kChunkBytes = Tile::kChunkBytes;
  static constexpr int kWarps = 4 * Tile::kWarpgroups;
  static constexpr int kRows = 64 * Tile::kWarpgroups * Tile::kBands;
  static constexpr int kChunk = kChunkBytes / sizeof(OperandOf<Tile::kMath>);

  // Shared memory holds the barriers, the inbox of a split, and the stages: input rows, then weight rows.
  static constexpr int kBarrierBytes = 1024;
  static constexpr int kInboxBytes = kSplit > 1 ? kRows* kColumns * sizeof(float) : 0;
  static constexpr int kStageBytes = (kRows + kColumns) * kChunkBytes;

  // A place in the ring.
  struct Stage {
    int number = 0;
    uint32 parity = 0;

    INLINE Barrier filled() const { return {shared_address(shared_memory) + 16 + 16 * number}; }
    INLINE Barrier emptied() const { return {filled().address + 8}; }
    INLINE uint32 input() const {
      return shared_address(shared_memory) + kBarrierBytes + kInboxBytes + number * kStageBytes;
    }
    INLINE uint32 weights() const { return input() + kRows * kChunkBytes; }
    INLINE Stage next(int stages) const {
      return number + 1 < stages ? Stage{number + 1, parity} : Stage{0, parity ^ 1};
    }
  };

  static INLINE Barrier received() { return {shared_address(shared_memory)}; }

  INLINE int chunks() const { return divide_up(product_.depth, kChunk); }
  INLINE uint32 steps() const { return product_.taps() * chunks(); }

  template <class Body>
  INLINE void for_each_tile(Body body) const {
    Index tile = blockIdx.x / kSplit;
    do {
      body(product_.origin_of<kRows, kColumns>(tile));
    } while (kSplit == 1 && (tile += gridDim.x) < product_.tiles<kRows, kColumns>());
  }

  INLINE void init_barriers() const {
    for (Stage stage; stage.number < stages_; ++stage.number) {
      stage.filled().init(1);
      stage.emptied().init(kWarps);
    }
    if constexpr (kSplit > 1) {
      received().init(1);
      received().arrive_expecting(kInboxBytes);
    }
    publish_barriers();
  }

  INLINE void load_weights(const TensorMap& weights, const TileOrigin& origin, Index step,
                           Stage stage) const {
    stage.filled().arrive_expecting(kStageBytes);
    const int channel = peel(step, chunks()) * kChunk;
    copy_box(stage.weights(), weights, stage.filled(), channel, origin.column, origin.batch + step);
  }

  INLINE void produce(const TensorMap& input, const TensorMap& weights) const {
    int loaded_early = Tile::kHasConstantWeights ? lesser(stages_, end_step_ - first_step_) : 0;
    for (int i = 0; i < loaded_early; ++i) {
      load_weights(weights, product_.origin_of<kRows, kColumns>(blockIdx.x / kSplit), first_step_ + i, {i});
    }
    wait_for_earlier_steps();

    Stage stage;
    for_each_tile([&](const TileOrigin& origin) {
      Index image = origin.row;
      const int x = product_.x.peel_origin(image);
      const int y = product_.y.peel_origin(image);
      _Pragma("unroll 1") for (int step = first_step_; step < end_step_;
                               ++step, stage = stage.next(stages_)) {
        if (loaded_early > 0) {
          --loaded_early;
        } else {
          stage.emptied().wait(stage.parity ^ 1, patience_);
          load_weights(weights, origin, step, stage);
        }
        if constexpr (Tile::kIsPointwise) {
          copy_box(stage.input(), input, stage.filled(), step * kChunk, origin.row, origin.batch);
        } else {
          Index tap = step;
          const int channel = peel(tap, chunks()) * kChunk;
          const int dx = product_.x.peel_tap(tap);
          copy_windows(stage.input(), input, stage.filled(), channel, x, y, image, dx,
                       tap * product_.y.dilation);
        }
      }
    });
  }

  // One step's products stay in flight while the next are issued, so a stage is released one step late.
  INLINE void multiply(float (&sums)[Tile::kBands][kColumns / 2], int first_row, Stage& stage) const {
    const auto release = [](Stage used) {
      if (threadIdx.x % 32 == 0) used.emptied().arrive();
    };
    Stage previous;
    pin(sums);
    _Pragma("unroll 1") for (int step = first_step_; step < end_step_; ++step) {
      stage.filled().wait(stage.parity, patience_);
      const uint64 left = describe_rows<kChunkBytes>(stage.input() + first_row * kChunkBytes);
      const uint64 right = describe_rows<kChunkBytes>(stage.weights());
      begin_wgmmas();
      UNROLL for (int byte = 0; byte < kChunkBytes; byte += 32) {
        UNROLL for (int band = 0; band < Tile::kBands; ++band) {
          Tile::wgmma(sums[band], left + (band * 64 * kChunkBytes + byte) / 16, right + byte / 16);
        }
      }
      commit_wgmmas();
      wait_for_wgmmas<1>();
      if (step > first_step_) release(previous);
      previous = stage;
      stage = stage.next(stages_);
    }
    wait_for_wgmmas<0>();
    pin(sums);
    if (end_step_ > first_step_) release(previous);
  }

  template <class Epilogue>
  INLINE void consume(const Epilogue& epilogue, int warp) const {
    const int first_row = warp / 4 * 64 * Tile::kBands;
    wait_for_earlier_steps();
    Stage stage;
    for_each_tile([&](const TileOrigin& origin) {
      WarpTile<Epilogue, Tile::kBands, kColumns, Tile::kSpareRegisters> tile;
      if constexpr (kSplit > 1) {
        SplitSums<Epilogue, kWarps, kColumns, kSplit> split(shared_memory + kBarrierBytes, received());
        split.begin(epilogue, product_, origin);
        multiply(tile.sums, first_row, stage);
        split.finish(epilogue, tile, patience_);
      } else {
        tile.begin(epilogue, origin.column, [&](int band, int i) {
          return product_.output_row(origin, first_row + 64 * band + warp % 4 * 16 + i);
        });
        multiply(tile.sums, first_row, stage);
        tile.finish(epilogue);
      }
    });
  }

  const Product product_;
  const int stages_;
  const int64 patience_;
  const int first_step_, end_step_;
};
