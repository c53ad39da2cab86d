#pragma once

// Convolution and matrix product on mma.sync, as an implicit matrix product. One block computes one tile, and
// keeps several stages of the depth in flight. It counts depth in units of 16 bytes, whatever the type.
//
// Where tiles are too few to fill the card, a block has several slices of warps. Each has stages of its own,
// and takes every so-manyth step of the depth.

#include "copies.cuh"
#include "mma.cuh"
#include "warp_tile.cuh"

// Where a stage keeps its units: the tile's input rows, and then its weight rows.
template <class Tile>
struct StageLayout {
  static constexpr int kThreads = 32 * Tile::kWarpsDown * Tile::kWarpsAcross;  // Of a slice.
  static constexpr int kUnits = Tile::kChunkBytes / 16;
  static constexpr int kBytes = (Tile::kRows + Tile::kColumns) * Tile::kChunkBytes;

  // Swizzled, so that one unit of eight neighbouring rows covers all banks.
  static INLINE int offset(int row, int unit) {
    return row * Tile::kChunkBytes + (unit ^ (row / (8 / kUnits) % kUnits)) * 16;
  }
};

// One thread's share of the copies: the same unit of several rows.
template <class Tile, class T, class Weight>
class StageLoader {
 public:
  INLINE StageLoader(const Product& product, const TileOrigin& origin, Rows<T> input, Rows<Weight> weights)
      : product_(product),
        input_{input.first + product.first_channel(origin), input.pitch},
        weights_(weights),
        rows_left_(product.rows - origin.row) {
    UNROLL for (int i = 0; i < kInputRows; ++i) {
      Index position = origin.batch * product.rows + origin.row + row_in_tile(i);
      Window& window = windows_[i];
      if constexpr (Tile::kIsPointwise) {
        window.pixel = position;
      } else {
        window.x = product.x.peel_origin(position);
        window.y = product.y.peel_origin(position);
        window.z = product.z.peel_origin(position);
        window.pixel = pixel_at(position * product.z.input + window.z, window.y, window.x);
      }
    }
    UNROLL for (int i = 0; i < kWeightRows; ++i) {
      const int column = Tile::kIsPacked
                             ? lesser(origin.column + row_in_tile(i), (product.columns - 1) | 31)
                             : lesser(origin.column + interleaved(row_in_tile(i)), product.columns - 1);
      weight_rows_[i] = (origin.batch * product.columns + column) * product.taps();
    }
  }

  INLINE int steps() const {
    return divide_up(product_.taps() * units_per_tap(), Layout::kUnits * Tile::kSlices);
  }

  INLINE void start(int step, uint32 stage) {
    const int unit = threadIdx.x % Layout::kUnits;
    Index tap = step * Layout::kUnits + unit;
    const int channel = peel(tap, units_per_tap()) * kPerUnit;
    const int bytes = tap < product_.taps() ? lesser(product_.depth - channel, kPerUnit) * sizeof(T) : 0;
    UNROLL for (int i = 0; i < kWeightRows; ++i) {
      copies_[i] = copy(stage + Layout::offset(Tile::kRows + row_in_tile(i), unit), weights_,
                        weight_rows_[i] + tap, channel, bytes);
    }
    const int dx = product_.x.peel_tap(tap);
    const int dy = product_.y.peel_tap(tap);
    const int dz = product_.z.peel_tap(tap);
    UNROLL for (int i = 0; i < kInputRows; ++i) {
      const Window& window = windows_[i];
      // Rows beyond the end are not read at all: as copies of the last, they would queue up at one cache
      // line.
      const bool is_wanted = row_in_tile(i) < rows_left_;
      const bool is_inside =
          Tile::kIsPointwise || (product_.x.contains(window.x + dx) && product_.y.contains(window.y + dy) &&
                                 product_.z.contains(window.z + dz));
      copies_[kWeightRows + i] =
          copy(stage + Layout::offset(row_in_tile(i), unit), input_, window.pixel + pixel_at(dz, dy, dx),
               channel, is_wanted && is_inside ? bytes : 0);
    }
  }

  INLINE void land() const { UNROLL for (const Copy& started : copies_) started.land(); }

 private:
  using Layout = StageLayout<Tile>;
  static constexpr int kPerUnit = 16 / sizeof(T);
  static constexpr int kRowsAtOnce = Layout::kThreads / Layout::kUnits;
  static constexpr int kInputRows = Tile::kRows / kRowsAtOnce, kWeightRows = Tile::kColumns / kRowsAtOnce;
  static_assert(Tile::kRows % kRowsAtOnce == 0 && Tile::kColumns % kRowsAtOnce == 0);

  // The first tap of one output position.
  struct Window {
    Index pixel;
    int x, y, z;
  };

  static INLINE int row_in_tile(int i) {
    return i * kRowsAtOnce + threadIdx.x % Layout::kThreads / Layout::kUnits;
  }

  template <class Element>
  static INLINE Copy copy(uint32 to, Rows<Element> from, Index row, int channel, int bytes) {
    return {to, at(from.first, bytes > 0 ? row * from.pitch + channel : 0), bytes};
  }

  INLINE int units_per_tap() const { return divide_up(product_.depth, kPerUnit); }
  INLINE Index pixel_at(Index z, Index y, Index x) const {
    return (z * product_.y.input + y) * product_.x.input + x;
  }

  const Product& product_;
  Rows<T> input_;
  Rows<Weight> weights_;
  int rows_left_;
  Window windows_[kInputRows];
  Index weight_rows_[kWeightRows];
  Copy copies_[kWeightRows + kInputRows];
};

// `row` and `column` are the warp's first rows in the stage.
template <class Tile, int kBands, int kSums>
INLINE void multiply_on_tensor_cores(SumOf<Tile::kMath> (&sums)[kBands][kSums], const char* stage, int row,
                                     int column) {
  using Layout = StageLayout<Tile>;
  const int lane = threadIdx.x % 32;
  UNROLL for (int unit = 0; unit < Layout::kUnits; unit += 2) {
    uint32 left[kBands][4];
    UNROLL for (int band = 0; band < kBands; ++band) {
      load_matrices<Tile::kMath>(
          left[band], shared_address(stage) + Layout::offset(row + 16 * band + lane % 16, unit + lane / 16));
    }
    UNROLL for (int first = 0; first < 2 * kSums; first += 16) {
      uint32 right[4];
      load_matrices<Tile::kMath>(
          right, shared_address(stage) +
                     Layout::offset(column + first + lane / 16 * 8 + lane % 8, unit + lane / 8 % 2));
      UNROLL for (int band = 0; band < kBands; ++band) {
        mma<Tile::kMath>(&sums[band][first / 2], left[band], right[0], right[1]);
        mma<Tile::kMath>(&sums[band][first / 2 + 4], left[band], right[2], right[3]);
      }
    }
  }
}

// Tensor cores have no exact FP32. This leaves the sums where they would.
template <class Tile, int kBands, int kSums>
INLINE void multiply_exactly(float (&sums)[kBands][kSums], const char* stage, int row, int column) {
  using Layout = StageLayout<Tile>;
  const int lane = threadIdx.x % 32;
  _Pragma("unroll 2") for (int unit = 0; unit < Layout::kUnits; ++unit) {
    const auto unit_of = [&](int stage_row) {
      return *reinterpret_cast<const float4*>(stage + Layout::offset(stage_row, unit));
    };
    UNROLL for (int band = 0; band < kBands; ++band) {
      UNROLL for (int i = 0; i < kSums; ++i) {
        const float4 a = unit_of(row + 16 * band + i / 2 % 2 * 8 + lane / 4);
        const float4 b = unit_of(column + i / 4 * 8 + lane % 4 * 2 + i % 2);
        sums[band][i] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sums[band][i]))));
      }
    }
  }
}

// Leaves the totals with the first slice. They are added in a fixed order.
template <int kSlices, int kThreads, class Sum, int kBands, int kSums>
INLINE void add_slices(Sum (&sums)[kBands][kSums]) {
  using Four = Either<kIsSame<Sum, int>, int4, float4>;
  constexpr int kVectors = kBands * kSums / 4;
  Four* const parts = reinterpret_cast<Four*>(shared_memory) + threadIdx.x % kThreads;
  const auto four = [&](int i) { return &sums[4 * i / kSums][4 * i % kSums]; };
  const int slice = threadIdx.x / kThreads;
  wait_for_copies<0>();
  __syncthreads();
  UNROLL for (int i = 0; i < kVectors; ++i) {
    if (slice > 0)
      parts[((slice - 1) * kVectors + i) * kThreads] = {four(i)[0], four(i)[1], four(i)[2], four(i)[3]};
  }
  __syncthreads();
  if (slice > 0) return;
  UNROLL for (int i = 0; i < (kSlices - 1) * kVectors; ++i) {
    const Four part = parts[i * kThreads];
    Sum* own = four(i % kVectors);
    own[0] += part.x;
    own[1] += part.y;
    own[2] += part.z;
    own[3] += part.w;
  }
}

template <class Tile, class T, class Weight, class Epilogue>
INLINE void portable_product(const Product& product, Rows<T> input, Rows<Weight> weights,
                             const Epilogue& epilogue) {
  constexpr int kWarpRows = Tile::kRows / Tile::kWarpsDown,
                kWarpColumns = Tile::kColumns / Tile::kWarpsAcross;
  constexpr int kSpareRegisters = 32;
  let_later_steps_start();
  const TileOrigin origin = product.origin_of<Tile::kRows, Tile::kColumns>(blockIdx.x);
  constexpr int kThreads = StageLayout<Tile>::kThreads;
  const int slice = Tile::kSlices > 1 ? threadIdx.x / kThreads : 0;
  const int row = threadIdx.x % kThreads / 32 / Tile::kWarpsAcross * kWarpRows;
  const int column = threadIdx.x / 32 % Tile::kWarpsAcross * kWarpColumns;
  StageLoader<Tile, T, Weight> loader(product, origin, input, weights);
  const auto stage_of = [&](uint32 step) {
    return shared_memory + (slice * Tile::kStages + step % Tile::kStages) * StageLayout<Tile>::kBytes;
  };
  const auto start_loading = [&](int step) {
    if (step < loader.steps()) loader.start(step * Tile::kSlices + slice, shared_address(stage_of(step)));
    commit_copies();
  };
  const auto land = [&](int step) {
    if (step < loader.steps()) loader.land();
  };

  wait_for_earlier_steps();
  UNROLL for (int step = 0; step < Tile::kStages - 1; ++step) {
    start_loading(step);
    land(step);
  }
  WarpTile<Epilogue, kWarpRows / 16, kWarpColumns, kSpareRegisters, SumOf<Tile::kMath>> tile;
  tile.begin(epilogue, origin.column + column, [&](int band, int i) {
    return slice == 0 ? product.output_row(origin, row + 16 * band + i) : kNoRow;
  });

  _Pragma("unroll 1") for (int step = 0; step < loader.steps(); ++step) {
    wait_for_copies<Tile::kStages - 2>();
    __syncthreads();
    start_loading(step + Tile::kStages - 1);
    if constexpr (Tile::kMath == Math::kFp32) {
      multiply_exactly<Tile>(tile.sums, stage_of(step), row, Tile::kRows + column);
    } else {
      multiply_on_tensor_cores<Tile>(tile.sums, stage_of(step), row, Tile::kRows + column);
    }
    land(step + Tile::kStages - 1);
  }
  if constexpr (Tile::kSlices > 1) add_slices<Tile::kSlices, kThreads>(tile.sums);
  tile.finish(epilogue);
}
