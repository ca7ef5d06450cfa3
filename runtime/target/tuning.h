// The constants that price a GPU. They choose among layouts that are all correct, and none is compiled in.
// `sglk bench` times each at half and twice its value.
//
// "H100" marks a value timed on that card, which AMD targets share until someone times them. "Counted" marks
// one that follows from the simulator's counts of AMD code.
#pragma once

#include <array>
#include <string_view>

namespace sglk {

struct Tuning {
  // From this many rows for each CU, several rows of a gate share a wave. H100. Counted on wave64, where it
  // is the number at which each SIMD would otherwise have four waves to issue.
  int gate_rows_per_cu = 32;

  // The widest rows that do so. H100. Counted on wave64, where a whole wave for a row costs twice as much.
  int gate_shared_experts = 192;

  // What a second launch costs, as the pairs that every workgroup could count in that time. H100.
  int align_pairs_per_launch = 24576;

  // Up to these, a call is bound by latency, and is spread over as many threads as can be. H100.
  int dsv4_few_threads_per_cu = 256;
  int quant_few_threads_per_cu = 512;
  int qk_few_threads_per_cu = 2048;
  int mask_few_packs_per_cu = 2048;

  // A thread holds 16 elements of a norm's row from this width on, and 8 below it. H100.
  int norm_two_run_width = 2049;

  // The most workgroups that split one row of top-k: more of them find candidates sooner, and merge later.
  // H100.
  int topk_max_parts = 32;

  // The most that share a CU on long rows of top-k, if LDS allows. Their tiles then fill its registers. H100.
  int topk_blocks_per_cu = 4;

  // Workgroups for each CU, in kernels that stream with few, large ones. H100.
  int maxima_blocks_per_cu = 2;
  int sampling_blocks_per_cu = 1;
};

constexpr Tuning tuning_for(int wave_size) {
  return wave_size == 64 ? Tuning{.gate_rows_per_cu = 16, .gate_shared_experts = 512} : Tuning{};
}

struct TuningConstant {
  std::string_view name;
  int Tuning::* value;
};

constexpr std::array<TuningConstant, sizeof(Tuning) / sizeof(int)> kTuningConstants{{
    {"gate_rows_per_cu", &Tuning::gate_rows_per_cu},
    {"gate_shared_experts", &Tuning::gate_shared_experts},
    {"align_pairs_per_launch", &Tuning::align_pairs_per_launch},
    {"dsv4_few_threads_per_cu", &Tuning::dsv4_few_threads_per_cu},
    {"quant_few_threads_per_cu", &Tuning::quant_few_threads_per_cu},
    {"qk_few_threads_per_cu", &Tuning::qk_few_threads_per_cu},
    {"mask_few_packs_per_cu", &Tuning::mask_few_packs_per_cu},
    {"norm_two_run_width", &Tuning::norm_two_run_width},
    {"topk_max_parts", &Tuning::topk_max_parts},
    {"topk_blocks_per_cu", &Tuning::topk_blocks_per_cu},
    {"maxima_blocks_per_cu", &Tuning::maxima_blocks_per_cu},
    {"sampling_blocks_per_cu", &Tuning::sampling_blocks_per_cu},
}};
static_assert(kTuningConstants.back().value != nullptr, "a constant is missing from the list");

}  // namespace sglk
