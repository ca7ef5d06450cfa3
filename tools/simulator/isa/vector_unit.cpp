#include "tools/simulator/isa/vector_unit.h"

#include "tools/simulator/isa/small_floats.h"
#include "tools/simulator/machine/wave.h"
#include "tools/simulator/support/vectorised.h"

namespace sglk::sim {
namespace {

constexpr auto kLaneBits = [] {
  std::array<u32, 32> bits{};
  for (u32 lane = 0; lane < bits.size(); ++lane) bits[lane] = 1U << lane;
  return bits;
}();

u32 scalar_word(const Wave& wave, const Operand& operand) {
  const u32 bits = operand.adjustment(wave.read32(operand));
  return operand.type == Type::kF16 ? bits_of(decode<kHalf>(bits)) : bits;
}

// Clamping makes NaN 0.
template <class T>
T scaled_and_clamped(T number, const Placement& how) {
  number *= how.scale;
  return !how.clamp ? number : number > 0 ? (number < 1 ? number : 1) : 0;
}

// One instruction on its way through the unit.
template <int kLanes>
class Issue {
 public:
  Issue(Wave& wave, const Instruction& instruction)
      : wave_(wave), instruction_(instruction), enabled_(wave.exec()) {}

  void compute(bool may_write_in_place) {
    LaneRows rows;
    for (int i = 0; i < instruction_.source_count; ++i) gather(i, rows.sources[i]);
    in_place_ = may_write_in_place && instruction_.placement.is_plain && enabled_ == wave_.all_lanes;
    u32* result = in_place_ ? row(instruction_.result.index) : result_.data();
    rows.result = {result, result + kLanes};
    rows.flags = flags_.data();
    rows.immediate = instruction_.immediate;
    rows.lanes = kLanes;
    instruction_.compute(rows);
  }

  void commit() {
    if (instruction_.result && !in_place_) place_result();
    if (!instruction_.flag_result) return;
    const u64 mask = compress(flags_.data()) & enabled_;
    wave_.set_mask(instruction_.flag_result.index, mask);
    if (instruction_.writes_exec) wave_.set_mask(kExec, mask);
  }

 private:
  template <class Value>
  static const u32* fill(u32* out, Value value) {
    SGLK_SIM_INDEPENDENT_LANES
    for (int lane = 0; lane < kLanes; ++lane) out[lane] = value(lane);
    return out;
  }

  static const u32* broadcast(u32* out, u32 word) {
    return fill(out, [word](int) { return word; });
  }

  static const u32* expand(u32* out, u64 mask) {
    for (int first = 0; first < kLanes; first += 32) {
      const u32 word = mask >> first;
      for (int lane = 0; lane < 32; ++lane) out[first + lane] = word & kLaneBits[lane] ? ~0U : 0;
    }
    return out;
  }

  static u64 compress(const u32* flags) {
    u64 mask = 0;
    for (int first = 0; first < kLanes; first += 32) {
      u32 word = 0;
      for (int lane = 0; lane < 32; ++lane) word |= flags[first + lane] & kLaneBits[lane];
      mask |= u64{word} << first;
    }
    return mask;
  }

  u32* row(u32 index) const { return wave_.vectors + size_t{index} * kLanes; }

  void gather(int position, std::array<const u32*, 2>& rows) {
    const Operand& operand = instruction_.sources[position];
    u32* low = sources_[position].data();
    u32* high = low + kLanes;
    if (operand.kind == Operand::kVector) {
      rows = {row(operand.index), row(operand.index + 1)};
      if (position == 0 && instruction_.lane_map) rows = exchange(rows, is_wide(operand.type));
      if (operand.is_adjusted) adjust(operand, rows[is_wide(operand.type)], low);
    } else if (operand.type == Type::kFlag) {
      rows[0] = expand(low, wave_.read64(operand));
    } else if (is_wide(operand.type)) {
      const u64 value = wave_.read64(operand);
      rows = {broadcast(low, value), broadcast(high, operand.adjustment(value >> 32))};
    } else {
      rows[0] = broadcast(low, scalar_word(wave_, operand));
    }
  }

  static void adjust(const Operand& operand, const u32*& words, u32* out) {
    words =
        fill(out, [in = words, adjustment = operand.adjustment](int lane) { return adjustment(in[lane]); });
    if (operand.type == Type::kF16) fill(out, [out](int lane) { return bits_of(decode<kHalf>(out[lane])); });
  }

  std::array<const u32*, 2> exchange(const std::array<const u32*, 2>& rows, bool wide) {
    const LaneMap& map = *instruction_.lane_map;
    u64 missing = map.without_source;
    if (!map.reads_inactive && enabled_ != wave_.all_lanes) {
      for_each_lane(enabled_, [&](int lane) { missing |= (~enabled_ >> map.source[lane] & 1) << lane; });
    }
    for (int part = 0; part <= wide; ++part) {
      u32* out = exchanged_.data() + part * kLanes;
      fill(out, [&, in = rows[part]](int lane) { return in[map.source[lane]]; });
      for_each_lane(missing & enabled_, [out](int lane) { out[lane] = 0; });
    }
    enabled_ &= map.missing_is_zero ? map.enabled : map.enabled & ~missing;
    return {exchanged_.data(), exchanged_.data() + kLanes};
  }

  void scale_and_clamp(const Placement how, Type type) {
    u32* low = result_.data();
    u32* high = low + kLanes;
    if (type != Type::kF64) {
      fill(low, [&](int lane) { return bits_of(scaled_and_clamped(f32_from(low[lane]), how)); });
      return;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const u64 bits = bits_of(scaled_and_clamped(std::bit_cast<f64>(join(low[lane], high[lane])), how));
      low[lane] = bits;
      high[lane] = bits >> 32;
    }
  }

  void place_result() {
    const Placement how = instruction_.placement;
    const Type type = instruction_.result.type;
    u32* value = result_.data();
    if (how.scale != 1 || how.clamp) scale_and_clamp(how, type);
    if (type == Type::kF16) fill(value, [&](int lane) { return encode<kHalf>(f32_from(value[lane])); });

    const u32* written = expand(sources_[0].data(), enabled_);
    for (int part = 0; part <= is_wide(type); ++part, value += kLanes) {
      u32* target = row(instruction_.result.index + part);
      fill(target, [&](int lane) {
        const u32 placed = (target[lane] & how.preserved) | (value[lane] & how.field) << how.shift;
        return (placed & written[lane]) | (target[lane] & ~written[lane]);
      });
    }
  }

  using WideRow = std::array<u32, 2 * kLanes>;

  alignas(64) std::array<WideRow, kMaxSources> sources_;
  WideRow exchanged_;
  WideRow result_;
  std::array<u32, kLanes> flags_;
  Wave& wave_;
  const Instruction& instruction_;
  u64 enabled_;
  bool in_place_ = false;
};

template <int kLanes>
void execute_one(Wave& wave, const Instruction& instruction) {
  Issue<kLanes> issue(wave, instruction);
  issue.compute(true);
  issue.commit();
}

template <int kLanes>
void execute_pair(Wave& wave, const Instruction& instruction) {
  Issue<kLanes> first(wave, instruction);
  Issue<kLanes> second(wave, *wave.next++);
  first.compute(false);
  second.compute(true);
  first.commit();
  second.commit();
}

}  // namespace

Execute vector_executor(int lanes) {
  return lanes == 32 ? vectorised<execute_one<32>>() : vectorised<execute_one<64>>();
}

Execute vector_pair_executor(int lanes) {
  return lanes == 32 ? vectorised<execute_pair<32>>() : vectorised<execute_pair<64>>();
}

void execute_on_scalars(Wave& wave, const Instruction& instruction) {
  using Row = std::array<u32, 32>;
  std::array<Row, kMaxSources> sources;
  Row result;
  LaneRows rows{{}, {result.data()}, result.data(), static_cast<u32>(instruction.immediate), result.size()};
  for (int i = 0; i < instruction.source_count; ++i) {
    sources[i].fill(scalar_word(wave, instruction.sources[i]));
    rows.sources[i][0] = sources[i].data();
  }
  instruction.compute(rows);

  const Operand& target = instruction.result;
  const u32 bits = target.type == Type::kF16 ? encode<kHalf>(f32_from(result[0])) : result[0];
  if (target) wave.scalars[target.index] = bits;
  if (instruction.flag_result) wave.scalars[kScc] = bits & 1;
}

}  // namespace sglk::sim
