// The part of a product that is one workgroup's: its rows, its expert and its tiles.
#pragma once

#include "kernel_sources/common/math.h"
#include "kernel_sources/common/tile.h"
#include "kernel_sources/linear/linear_args.h"

namespace sglk {

class Share {
 public:
  // The workgroup takes `tile_pairs`. `choice` is the wave's, and 0 except under kEachToken.
  SGLK_DEVICE Share(const ProductArgs& args, u32 tile_pairs, u32 choice) : args_(args), choice_(choice) {
    const u32 row_block = args.routing == Routing::kDense ? block_index() % args.row_blocks : block_index_y();
    first_pair_ = block_index() / args.row_blocks * tile_pairs;
    first_row_ = row_block * args.block_rows;
    if (args.routing == Routing::kDense) return;

    const u32 routed = row_block * args.choices + choice;
    const u32 expert = uniform(load_constant(args.experts + routed));
    if (args.routing == Routing::kSortedPairs)
      is_spare = first_row_ >= uniform(load_constant(args.sorted_count));
    if (args.routing == Routing::kEachToken)
      factor = args.factor * load_constant(args.choice_weights + routed);
    has_expert = expert < args.expert_count;
    first_tile_ = has_expert ? expert * args.weight.tiles() : 0;
  }

  // Where the workgroup's row `i` goes. It is `args.rows` or more for padding.
  SGLK_DEVICE u32 out_row(u32 i) const {
    if (args_.routing != Routing::kSortedPairs) return first_row_ + i;
    return load(offset_by(args_.sorted_pairs, first_row_ + i));
  }

  // In bytes. Padding reads a real row, whose sums are dropped.
  SGLK_DEVICE u32 input_offset(u32 i) const {
    const u32 row = minimum(out_row(minimum(i, args_.block_rows - 1)), args_.rows - 1);
    return (row * args_.choices + choice_) / args_.rows_of_input * args_.input_stride;
  }

  // Tiles 2i and 2i + 1 are pair i. One past the end is the last again, whose sums are dropped.
  SGLK_DEVICE u32 tile(u32 i) const {
    return first_tile_ +
           minimum(first_pair_ + i / 2 + i % 2 * args_.weight.tile_pairs(), args_.weight.tiles() - 1);
  }

  // Of the lane's own outputs in `tile(i)`.
  template <class T>
  SGLK_DEVICE Pack<u32, tile::kOwnXs> load_bias(u32 i) const {
    return tile::generate<tile::kOwnXs>([&](int own) {
      const u32 last = first_tile_ * kTileOutputs + args_.weight.outputs - 1;
      const u32 output = minimum(tile(i) * kTileOutputs + tile::fragment_row(own), last);
      return u32{load(offset_by(static_cast<const T*>(args_.bias), output)).bits};
    });
  }

  // Takes the sums of kWidth outputs from each tile of a pair. `first` counts through the workgroup's pairs.
  template <class T, int kWidth>
  SGLK_DEVICE void write(u64 row, u32 first, const Floats<kWidth>& lower, const Floats<kWidth>& upper) const {
    const u32 outputs = args_.weight.outputs, half = args_.weight.tile_pairs() * kTileOutputs;
    const u32 column = first_pair_ * kTileOutputs + first;
    if (column >= minimum(half, outputs)) return;
    if (args_.result == Result::kGated) {
      put<T>(row * half + column, map([&](float gate, float up) { return gated(gate, up); }, lower, upper));
      return;
    }
    put<T>(row * outputs + column, lower);
    if (column + half < outputs) put<T>(row * outputs + column + half, upper);
  }

  bool is_spare = false;
  bool has_expert = true;
  float factor = 1;

 private:
  SGLK_DEVICE float gated(float gate, float up) const {
    const auto [exponent_factor, limit, up_offset] = args_.gate;
    gate = gate > limit ? limit : gate;  // keeps NaN
    return gate * sigmoid_of_exponent(exponent_factor * gate) * (clamp_keeping_nan(up, limit) + up_offset);
  }

  template <class T, int kWidth>
  SGLK_DEVICE void put(u64 element, const Floats<kWidth>& values) const {
    if (args_.result == Result::kFloat32) return store_pack(static_cast<float*>(args_.out) + element, values);
    T* to = static_cast<T*>(args_.out) + element;
    if constexpr (kWidth == 1) {
      store_pack(to, narrow<T>(values));
    } else {
      store_unaligned(to, narrow<T>(values));
    }
  }

  const ProductArgs& args_;
  u32 choice_;
  u32 first_row_;
  u32 first_pair_;
  u32 first_tile_ = 0;
};

}  // namespace sglk
