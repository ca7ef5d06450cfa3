#include "tools/simulator/isa/lane_maps.h"

#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

constexpr int kNone = -1;

// A row is 16 lanes.
constexpr int in_row(int lane, int position) {
  return position >= 0 && position < 16 ? (lane & ~15) + position : kNone;
}

constexpr int last_of_earlier_row(int lane, int which) {
  if (which == 31) return lane >= 32 ? 31 : kNone;
  return lane >= 16 ? (lane & ~15) - 1 : kNone;
}

struct Control {
  std::string_view name;
  int (*source)(int lane, int amount);
};

constexpr auto kControls = std::to_array<Control>({
    {"row_shl", [](int lane, int n) { return in_row(lane, lane % 16 + n); }},
    {"row_shr", [](int lane, int n) { return in_row(lane, lane % 16 - n); }},
    {"row_ror", [](int lane, int n) { return in_row(lane, (lane - n) & 15); }},
    {"row_mirror", [](int lane, int) { return lane ^ 15; }},
    {"row_half_mirror", [](int lane, int) { return lane ^ 7; }},
    {"row_xmask", [](int lane, int n) { return lane ^ n; }},
    {"row_share", in_row},
    {"row_newbcast", in_row},
    {"row_bcast", last_of_earlier_row},
    {"wave_shl", [](int lane, int) { return lane < 63 ? lane + 1 : kNone; }},
    {"wave_shr", [](int lane, int) { return lane > 0 ? lane - 1 : kNone; }},
    {"wave_rol", [](int lane, int) { return (lane + 1) & 63; }},
    {"wave_ror", [](int lane, int) { return (lane - 1) & 63; }},
});

bool take_sources(Statement& statement, LaneMap& map) {
  for (const std::string_view name : {"quad_perm", "dpp8"}) {
    const auto list = statement.take_modifier(name);
    if (!list) continue;
    const auto picks = words(list->substr(1, list->size() - 2), ',');
    for (size_t lane = 0; lane < kMaxLanes; ++lane) {
      map.source[lane] = lane - lane % picks.size() + parse_integer(picks[lane % picks.size()]);
    }
    map.missing_is_zero = name == "dpp8";
    return true;
  }
  for (const Control& control : kControls) {
    const auto value = statement.take_modifier(control.name);
    if (!value) continue;
    const int amount = value->empty() ? 0 : parse_integer(*value);
    for (int lane = 0; lane < kMaxLanes; ++lane) {
      const int source = control.source(lane, amount);
      map.source[lane] = source == kNone ? lane : source;
      map.without_source |= u64{source == kNone} << lane;
    }
    return true;
  }
  return false;
}

}  // namespace

std::shared_ptr<const LaneMap> take_dpp(Statement& statement) {
  LaneMap map;
  if (!take_sources(statement, map)) return nullptr;
  const u32 rows = statement.take_number("row_mask", 15);
  const u32 banks = statement.take_number("bank_mask", 15);
  map.enabled = 0;
  for (int lane = 0; lane < kMaxLanes; ++lane) {
    map.enabled |= u64{rows >> lane / 16 & banks >> lane / 4 % 4 & 1} << lane;
  }
  map.missing_is_zero |= statement.take_flag("bound_ctrl");
  map.reads_inactive = statement.take_flag("fi");
  return std::make_shared<const LaneMap>(map);
}

std::shared_ptr<const LaneMap> swizzle_map(u16 pattern) {
  const bool within_quads = pattern >> 8 == 0x80;
  if (pattern >= 0x8000 && !within_quads) return nullptr;
  LaneMap map;
  for (int lane = 0; lane < kMaxLanes; ++lane) {
    const int masked = ((lane & pattern) | pattern >> 5) ^ pattern >> 10;
    map.source[lane] =
        within_quads ? (lane & ~3) | (pattern >> lane % 4 * 2 & 3) : (lane & 32) | (masked & 31);
  }
  map.missing_is_zero = true;
  return std::make_shared<const LaneMap>(map);
}

}  // namespace sglk::sim
