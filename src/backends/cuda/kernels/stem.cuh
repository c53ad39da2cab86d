#pragma once

// The first convolution of a network, straight from the image in any layout and type. A block converts a
// patch to pixels of four channels in shared memory, and multiplies four taps in each step: one pixel for
// each thread of a quad. A tile is 16 output pixels wide, so that each of its lines is the rows of one mma.

#include "copies.cuh"
#include "mma.cuh"
#include "warp_tile.cuh"

template <class T>
struct Images {
  const T* first;
  int count;
  int image_stride, channel_stride, y_stride, x_stride;
};

template <class Tile>
class Stem {
 public:
  using Operand = OperandOf<Tile::kMath>;
  static constexpr int kWords = sizeof(Operand);
  struct alignas(4 * kWords) Pixel : Run<Operand, 4> {};

  static constexpr int kWeightBytes = Tile::kSteps * 4 * Tile::kColumns * sizeof(Pixel);
  static constexpr int kSharedBytes =
      divide_up(kWeightBytes + Tile::kPatchWidth * Tile::kPatchHeight * sizeof(Pixel), 128) * 128;

  INLINE explicit Stem(const Product& product) : product_(product) {}

  INLINE void load_weights(const void* packed_weights, int first_column) const {
    const auto* from =
        static_cast<const uint4*>(packed_weights) + first_column / Tile::kColumns * kWeightBytes / 16;
    for (int unit = threadIdx.x; unit < kWeightBytes / 16; unit += kThreads) {
      Copy(shared_address(weights()) + 16 * unit, from + unit, 16).land();
    }
    commit_copies();
  }

  // `x` and `y` are those of the tile's first output.
  template <class T>
  INLINE void load_patch(const Images<T>& images, int image, int x, int y) const {
    constexpr int kPixels = Tile::kPatchWidth * Tile::kPatchHeight;
    _Pragma("unroll 8") for (int first = 0; first < kPixels; first += kThreads) {
      const uint32 pixel = first + threadIdx.x;
      const int input_x = x * product_.x.stride - product_.x.pad + pixel % Tile::kPatchWidth;
      const int input_y = y * product_.y.stride - product_.y.pad + pixel / Tile::kPatchWidth;
      const bool is_inside = pixel < kPixels && product_.x.contains(input_x) && product_.y.contains(input_y);
      const Index offset = Index(image) * images.image_stride + Index(input_y) * images.y_stride +
                           Index(input_x) * images.x_stride;
      float channels[4];
      UNROLL for (int c = 0; c < 4; ++c) {
        channels[c] = is_inside && c < product_.depth
                          ? load<kComputed>(at(images.first, offset + c * images.channel_stride))
                          : 0;
      }
      if (pixel < kPixels) patch()[pixel] = rounded({to_run<Operand>(channels)});
    }
  }

  // The first tap of an output of the tile.
  INLINE const Pixel* window_at(int y, int x) const {
    return patch() + y * line_pitch() + x * product_.x.stride;
  }

  // window_of(i) gives that for each of the thread's rows, two to a band. `column` counts from the tile's
  // first.
  template <int kBands, int kSums>
  INLINE void multiply(float (&sums)[kBands][kSums], int column, auto window_of) const {
    const int lane = threadIdx.x % 32;
    _Pragma("unroll 16") for (int step = 0; step < Tile::kSteps; ++step) {
      Index tap = 4 * step + lane % 4;
      // A spare tap has no weight, but zero times infinity would still be NaN.
      const bool is_real = tap < product_.taps();
      const int dx = product_.x.peel_tap(tap);
      const int offset = product_.y.peel_tap(tap) * Tile::kPatchWidth + dx;
      Pixel left[kBands][2];
      UNROLL for (int i = 0; i < 2 * kBands; ++i) left[i / 2][i % 2] =
          is_real ? window_of(i)[offset] : Pixel{};
      UNROLL for (int eight = 0; eight < kSums / 4; ++eight) {
        const Pixel right = rounded(weights()[((column / 8 + eight) * Tile::kSteps + step) * 32 + lane]);
        UNROLL for (int i = 0; i < kBands; ++i) multiply_pixels(&sums[i][4 * eight], left[i], right);
      }
    }
  }

 private:
  static constexpr int kThreads = 32 * Tile::kWarps;

  static INLINE Pixel* weights() { return reinterpret_cast<Pixel*>(shared_memory); }
  static INLINE Pixel* patch() { return reinterpret_cast<Pixel*>(shared_memory + kWeightBytes); }
  INLINE int line_pitch() const { return product_.y.stride * Tile::kPatchWidth; }

  static INLINE Pixel rounded(Pixel pixel) {
    UNROLL for (uint32& word : pixel.words) word = rounded_operand<Tile::kMath>(word);
    return pixel;
  }

  // A sum does not mind the order of its terms, so a pixel's words may stand for any of the mma's depth.
  static INLINE void multiply_pixels(float* sums, const Pixel (&left)[2], const Pixel& right) {
    UNROLL for (int i = 0; i < kWords; i += 2) {
      mma<Tile::kMath>(sums, {left[0].words[i], left[1].words[i], left[0].words[i + 1], left[1].words[i + 1]},
                       right.words[i], right.words[i + 1]);
    }
  }

  const Product& product_;
};

// A block keeps the weights of one tile's columns, and takes many tiles of pixels.
template <class Tile, int kLinesPerWarp, class T, class Epilogue>
INLINE void stem(const Product& product, const Images<T>& images, const void* packed_weights,
                 const Epilogue& epilogue) {
  constexpr int kLines = Tile::kWarps * kLinesPerWarp;
  let_later_steps_start();
  const int column_tiles = divide_up(product.columns, Tile::kColumns);
  const int first_column = blockIdx.x % column_tiles * Tile::kColumns;
  const Stem<Tile> block(product);
  block.load_weights(packed_weights, first_column);
  const int across = divide_up(product.x.output, 16), down = divide_up(product.y.output, kLines);
  const int line = threadIdx.x / 32 * kLinesPerWarp;
  wait_for_earlier_steps();

  for (Index number = blockIdx.x / column_tiles; number < images.count * down * across;
       number += gridDim.x / column_tiles) {
    Index image = product.direction(number, images.count * down * across);
    const int x = peel(image, across) * 16;
    const int y = peel(image, down) * kLines;
    block.load_patch(images, image, x, y);
    WarpTile<Epilogue, kLinesPerWarp, Tile::kColumns, /*kSpareRegisters=*/16> tile;
    tile.begin(epilogue, first_column,
               [&](int band, int i) { return product.pixel_row(image, y + line + band, x + i); });
    wait_for_copies<0>();
    __syncthreads();
    block.multiply(tile.sums, 0,
                   [&](int i) { return block.window_at(line + i / 2, threadIdx.x % 32 / 4 + i % 2 * 8); });
    __syncthreads();
    tile.finish(epilogue);
  }
}
