// Attention on mma.sync. Each warp has 16 queries, and the block streams the keys and values past them
// through two stages.

#pragma once

#include "attention.cuh"
#include "copies.cuh"
#include "mma.cuh"

// Rows of kLength elements in shared memory. An odd number of 16-byte units to a row spreads eight rows over
// all banks.
template <class T, int kRows, int kLength, int kThreads>
struct PaddedRows {
  static constexpr int kPerUnit = 16 / sizeof(T);
  static constexpr int kUnits = divide_up(kLength, 2 * kPerUnit) * 2;
  static constexpr int kPitch = 16 * (kUnits + 1);
  static constexpr int kBytes = kRows * kPitch;

  const char* first;

  INLINE uint32 address(int row, int unit) const { return shared_address(first) + row * kPitch + unit * 16; }

  // What lies beyond a row's end, or beyond `end`, arrives as zeros.
  INLINE void load(const Heads<T>& from, int batch, int head, int start, int end) const {
    UNROLL for (int turn = 0; turn < divide_up(kRows * kUnits, kThreads); ++turn) {
      const uint32 item = turn * kThreads + threadIdx.x;
      const int row = item / kUnits, unit = item % kUnits;
      const int elements = start + row < end ? clamp(kLength - unit * kPerUnit, 0, kPerUnit) : 0;
      const T* source = elements > 0 ? from.row(batch, start + row, head) + unit * kPerUnit : from.first;
      if (row < kRows) Copy(address(row, unit), source, elements * sizeof(T)).land();
    }
  }
};

template <class Tile>
class PortableAttention {
 public:
  using T = OperandOf<Tile::kMath>;

  template <class Problem, class Epilogue>
  static INLINE void run(const Problem& problem, Heads<T> q, Heads<T> k, Heads<T> v,
                         const Epilogue& epilogue) {
    let_later_steps_start();
    const QueryOrigin origin = problem.template origin_of<kQueries>(blockIdx.x);
    const int first_row = threadIdx.x / 32 * 16;
    const int keys = problem.keys_of(origin.query + kQueries - 1);
    const auto start_loading = [&](int first_key) {
      keys_at(first_key).load(k, origin.batch, problem.group_of(origin.head), first_key, keys);
      values_at(first_key).load(v, origin.batch, problem.group_of(origin.head), first_key, keys);
      commit_copies();
    };

    wait_for_earlier_steps();
    Queries{shared_memory}.load(q, origin.batch, origin.head, origin.query, problem.queries);
    start_loading(0);
    WarpAttention<Problem, Epilogue, kKeys, Tile::kColumns> warp(
        problem, {origin.batch, origin.head, origin.query + first_row});
    _Pragma("unroll 1") for (int first_key = 0; first_key < keys; first_key += kKeys) {
      warp.expect(first_key);
      wait_for_copies<0>();
      __syncthreads();
      if (first_key + kKeys < keys) start_loading(first_key + kKeys);
      if (origin.query + first_row >= problem.queries) continue;
      float scores[kKeys / 2] = {};
      score(scores, first_row, keys_at(first_key));
      warp.weigh(scores, first_key);
      mix(warp.sums()[0], scores, values_at(first_key));
    }
    warp.finish(epilogue);
  }

 private:
  static constexpr int kQueries = 16 * Tile::kWarps, kKeys = Tile::kKeys, kThreads = 32 * Tile::kWarps;
  using Queries = PaddedRows<T, kQueries, Tile::kDepth, kThreads>;
  using Keys = PaddedRows<T, kKeys, Tile::kDepth, kThreads>;
  using Values = PaddedRows<T, kKeys, Tile::kValueLength, kThreads>;

  static INLINE Keys keys_at(uint32 first_key) {
    return {shared_memory + Queries::kBytes + first_key / kKeys % 2 * (Keys::kBytes + Values::kBytes)};
  }
  static INLINE Values values_at(uint32 first_key) { return {keys_at(first_key).first + Keys::kBytes}; }

  static INLINE void score(float (&scores)[kKeys / 2], int first_row, Keys keys) {
    const int lane = threadIdx.x % 32;
    UNROLL for (int unit = 0; unit < Keys::kUnits; unit += 2) {
      uint32 left[4];
      load_matrices<Tile::kMath>(left,
                                 Queries{shared_memory}.address(first_row + lane % 16, unit + lane / 16));
      UNROLL for (int key = 0; key < kKeys; key += 16) {
        uint32 right[4];
        load_matrices<Tile::kMath>(right, keys.address(key + lane / 16 * 8 + lane % 8, unit + lane / 8 % 2));
        mma<Tile::kMath>(&scores[key / 2], left, right[0], right[1]);
        mma<Tile::kMath>(&scores[key / 2 + 4], left, right[2], right[3]);
      }
    }
  }

  static INLINE void mix(float* sums, const float (&weights)[kKeys / 2], Values values) {
    const int lane = threadIdx.x % 32;
    if constexpr (Tile::kMath == Math::kTf32) {
      // A sum does not mind the order of its terms, so a thread's two keys may stand for any of the mma's
      // depth.
      const auto word = [](float value) { return rounded_operand<Math::kTf32>(bit_cast<uint32>(value)); };
      UNROLL for (int key = 0; key < kKeys; key += 8) {
        const float* own = &weights[key / 2];
        const uint32 left[4] = {word(own[0]), word(own[2]), word(own[1]), word(own[3])};
        const auto* pair =
            reinterpret_cast<const float*>(values.first + (key + lane % 4 * 2) * Values::kPitch) + lane / 4;
        UNROLL for (int column = 0; column < Tile::kColumns; column += 8) {
          mma<Math::kTf32>(&sums[column / 2], left, word(pair[column]),
                           word(pair[column + Values::kPitch / 4]));
        }
      }
    } else {
      UNROLL for (int key = 0; key < kKeys; key += 16) {
        uint32 left[4];
        narrow_weights<Tile::kMath>(left, &weights[key / 2]);
        UNROLL for (int column = 0; column < Tile::kColumns; column += 16) {
          uint32 right[4];
          load_transposed_matrices(right, values.address(key + lane % 16, column / 8 + lane / 16));
          mma<Tile::kMath>(&sums[column / 2], left, right[0], right[1]);
          if (column + 8 < Tile::kColumns) mma<Tile::kMath>(&sums[column / 2 + 4], left, right[2], right[3]);
        }
      }
    }
  }
};
