// From the plain form of a weight to that of layout.h. A workgroup takes one chunk, and a thread one slot.
// The grid's x is the tile.
#include "kernel_sources/linear/formats.h"
#include "kernel_sources/linear/linear_args.h"

namespace sglk {

class SlotPacker {
  using Mxfp4 = Format<BF16, WeightFormat::kMxfp4>;

 public:
  SGLK_DEVICE explicit SlotPacker(const PackArgs& args)
      : args_(args),
        row_(thread_index() / tile::kQuarters),
        quarter_(thread_index() % tile::kQuarters),
        plain_row_(u64{block_index()} * kTileOutputs + row_) {}

  SGLK_DEVICE void put_codes(u8* chunk) const {
    constexpr u32 kSlots = tile::kSide * tile::kQuarters;
    auto* slot = reinterpret_cast<Pack<u32>*>(chunk) + tile::fragment_slot(row_, quarter_);
    if (!is_fp8(args_.format))
      return store(slot, tile::generate<kChunkSteps>([&](int step) { return nibbles(step); }));
#pragma unroll
    for (int half = 0; half < 2; ++half)
      store(slot + half * kSlots,
            tile::generate<4>([&](int i) { return fp8_quad(2 * half + i / 2, i % 2); }));
  }

  // The thread takes the group of step `quarter_`.
  SGLK_DEVICE void put_scales(u8* chunk) const {
    const u32 groups = groups_in_chunk(args_.format), index = row_ * groups + quarter_;
    if (quarter_ >= groups) return;
    const u64 group = group_of(quarter_);
    if (args_.format == WeightFormat::kMxfp4)
      return store(chunk + index, load(static_cast<const u8*>(args_.scales) + group));
    if (is_fp8(args_.format)) {
      constexpr float kFactor =
          kDeviceFp8Format == Fp8Format::kFnuz ? 2 : 1;  // FNUZ reads a byte as half its value
      return store(reinterpret_cast<float*>(chunk) + index,
                   kFactor * load(static_cast<const float*>(args_.scales) + group));
    }
    const u16 scale = load(static_cast<const u16*>(args_.scales) + group);
    const u32 minus_offset = kInt4Base + zero(quarter_);
    u8* own = chunk + row_ * (scale_bytes(args_.format) / kTileOutputs);
    if (args_.format == WeightFormat::kInt4)
      return store(reinterpret_cast<u32*>(own), bit_cast<u32>(-static_cast<float>(minus_offset)) | scale);
    store(reinterpret_cast<u16*>(own) + quarter_, scale);
    if (args_.format == WeightFormat::kFineInt4)
      store(own + kChunkSteps * sizeof scale + quarter_, static_cast<u8>(minus_offset));
  }

 private:
  static SGLK_DEVICE u32 step_in_row(u32 step) { return block_index_y() * kChunkSteps + step; }

  SGLK_DEVICE bool is_padding(u32 step) const { return step_in_row(step) * kStepInputs >= args_.inputs; }

  SGLK_DEVICE u64 group_of(u32 step) const {
    return plain_row_ * args_.groups + minimum(step_in_row(step) / args_.group_steps, args_.groups - 1);
  }

  SGLK_DEVICE u32 zero(u32 step) const {
    return args_.zeros ? load(args_.zeros + group_of(step)) & 15 : kSymmetricZero;
  }

  // Word `word` of the step's run, which has `run_bytes`.
  SGLK_DEVICE u32 plain_word(u32 step, u32 run_bytes, u32 word) const {
    const u64 run =
        plain_row_ * (args_.inputs / tile::kRunValues) + step_in_row(step) * tile::kQuarters + quarter_;
    return load(reinterpret_cast<const u32*>(args_.codes + run * run_bytes) + word);
  }

  SGLK_DEVICE u32 fp8_quad(u32 step, u32 word) const {
    const u32 quad = is_padding(step) ? 0 : plain_word(step, 8, word);
    const u32 nonzero = (quad & 0x7F7F7F7F) + 0x7F7F7F7F;  // in each byte's top bit
    return quad & (nonzero | 0x7F7F7F7F);                  // minus zero would be NaN in FNUZ
  }

  SGLK_DEVICE u32 nibbles(u32 step) const {
    const bool is_mxfp4 = args_.format == WeightFormat::kMxfp4;
    const u32 plain = is_padding(step) ? (is_mxfp4 ? 0 : zero(step) * 0x11111111) : plain_word(step, 4, 0);
    u32 int4 = 0, mxfp4 = 0;
#pragma unroll
    for (int i = 0; i < tile::kRunValues; ++i) {
      const u32 code = plain >> 4 * i & 15;
      int4 |= code << 4 * (i / 2 + i % 2 * 4);
      mxfp4 |= (code & 7) << 4 * looked_up_nibble(i) | code >> 3 << Mxfp4::sign_bit(i);
    }
    const u32 shift =
        args_.scale_format == FloatFormat::kF16 ? Int4Codes<F16>::kShift : Int4Codes<BF16>::kShift;
    return is_mxfp4 ? mxfp4 : rotate_right(int4, 32 - shift);
  }

  const PackArgs& args_;
  u32 row_;
  u32 quarter_;
  u64 plain_row_;
};

SGLK_DEVICE void pack_weight(const PackArgs& args) {
  const u32 chunks = ceil_div(args.inputs, kChunkInputs), chunk = block_index_y();
  u8* tile = args.out + u64{block_index()} * (chunks * chunk_bytes(args.format));
  const SlotPacker packer(args);
  packer.put_codes(tile + chunk * code_bytes(args.format));
  packer.put_scales(tile + chunks * code_bytes(args.format) + chunk * scale_bytes(args.format));
}

}  // namespace sglk
