#include "tools/simulator/cost/traits.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "tools/simulator/support/words.h"

namespace sglk::sim {
namespace {

constexpr std::string_view kWaits = "s_waitcnt s_wait_load s_wait_store s_wait_dscnt s_wait_kmcnt";

struct UnitPrefixes {
  SglkSimUnit unit;
  std::string_view prefixes;
};

// The first match counts.
constexpr auto kUnits = std::to_array<UnitPrefixes>({
    {kSglkSimTranscendental, "v_exp v_log v_rcp v_rsq v_sqrt v_sin v_cos v_s_"},
    {kSglkSimMatrix, "v_mfma v_wmma"},
    {kSglkSimVector, "v_"},
    {kSglkSimScalarLoad, "s_load s_buffer_load"},
    {kSglkSimWait, kWaits},
    {kSglkSimScalar, "s_barrier_signal"},
    {kSglkSimBarrier, "s_barrier"},
    {kSglkSimScalar, "s_"},
    {kSglkSimLds, "ds_"},
    {kSglkSimLoad, "global_load flat_load buffer_load scratch_load"},
    {kSglkSimStore, "global_store flat_store buffer_store scratch_store"},
    {kSglkSimAtomic, "global_atomic flat_atomic buffer_atomic"},
});

bool starts_with_any(std::string_view text, std::string_view prefixes) {
  return std::ranges::any_of(words(prefixes),
                             [&](std::string_view prefix) { return text.starts_with(prefix); });
}

std::optional<u32> number_after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  return std::strtoul(std::string(text.substr(at + key.size())).c_str(), nullptr, 0);
}

void read_wait(std::string_view text, Traits& traits) {
  if (text.starts_with("s_waitcnt ")) {
    traits.vector_left = number_after(text, "vmcnt(");
    traits.lds_left = number_after(text, "lgkmcnt(");
    traits.waits_for_scalars = traits.lds_left == 0;  // they return in any order, so only zero helps
    return;
  }
  traits.vector_left = number_after(text, "s_wait_loadcnt ");
  traits.lds_left = number_after(text, "s_wait_dscnt ");
  traits.waits_for_scalars = text.starts_with("s_wait_kmcnt");
  if (const auto both = number_after(text, "cnt_dscnt ")) {
    traits.lds_left = *both & 0xFF;
    if (text.starts_with("s_wait_load")) traits.vector_left = *both >> 8;
  }
}

// Its cycles, over those of a plain vector instruction: 4 on CDNA, and 1 on RDNA.
u32 matrix_slots(Family family) {
  if (family == Family::kCdna2) return 8;
  if (family == Family::kRdna3) return 32;
  return family == Family::kRdna4 ? 16 : 4;
}

}  // namespace

bool takes_time(std::string_view text) {
  return text.starts_with("s_nop") || (text.starts_with("s_wait") && starts_with_any(text, kWaits));
}

Traits traits_of(std::string_view text, const Architecture& gpu) {
  if (text.starts_with("s_nop")) return {.issue_slots = 1 + number_after(text, " ").value_or(0)};
  const auto* match = std::ranges::find_if(
      kUnits, [&](const UnitPrefixes& each) { return starts_with_any(text, each.prefixes); });
  Traits traits{.unit = match == kUnits.end() ? kSglkSimFence : match->unit};
  if (traits.unit == kSglkSimTranscendental && gpu.is_cdna())
    traits.issue_slots = 4;  // RDNA has a pipe for them
  if (traits.unit == kSglkSimMatrix) traits.issue_slots = matrix_slots(gpu.family);
  if (traits.unit == kSglkSimWait) read_wait(text, traits);
  return traits;
}

}  // namespace sglk::sim
