#include <algorithm>
#include <bit>
#include <optional>

#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/ops/topk/plan.h"

namespace sglk {
namespace {

constexpr int kFastTopkK = kTopkMaxK;
constexpr int kMaxDeepseekV4K = 1024;
constexpr int64_t kMaxPositions = 1 << 30;

const Kernel<TopkArgs, int, bool> kSelect{
    {.file = "topk/topk.hip",
     .function = "select_top_k",
     .threads = [](int threads, bool /*long_rows*/) { return threads; },
     .resident_blocks = [](int threads, bool /*long_rows*/) { return kTopkThreadsPerUnit / threads; },
     .exists = [](int threads, bool long_rows) { return !long_rows || threads <= kTopkSplitThreads; },
     .dynamic_lds_limit = [](const Target& target) { return target.topk_lds_bytes - kTopkStaticLdsBytes; }},
    numbers("t", {256, 512, 1024}),
    flag("long", "short")};

// The most workgroups that split one row: more of them find candidates sooner, and merge later. H100.
const Constant kMaxParts{"topk_max_parts", 32};

// The most that share a CU on long rows, if LDS allows. Their tiles then fill its registers. H100.
const Constant kBlocksPerCu{"topk_blocks_per_cu", 4};

// What all four operators take. Constructing it checks the arguments.
class Rows {
 public:
  Rows(Call& call, const char* scores_name, const Tensor& scores, const char* lengths_name,
       const Tensor& lengths, const std::optional<Tensor>& starts)
      : call_(call), scores_(scores) {
    Dim width{"width"};
    call.expect(scores_name, scores).of(DType::kFloat32).shape({count_, width}).dense_rows();
    require(width <= kMaxPositions, scores_name, " has ", int64_t{width}, " columns, expected at most 2^30");
    lengths_ = one_per_row(lengths_name, lengths);
    if (starts) starts_ = one_per_row("row_starts", *starts);
  }

  Dim& count() { return count_; }

  const i32* one_per_row(const char* name, const Tensor& values) {
    call_.expect(name, values).of(DType::kInt32).shape({count_}).contiguous();
    return values.as<i32>();
  }

  i32* output(const char* name, const Tensor& out, Extent k) {
    call_.expect(name, out).of(DType::kInt32).shape({count_, k}).contiguous();
    return out.as<i32>();
  }

  // Reports positions as they are.
  TopkOutput report_to(i32* out) const {
    TopkOutput report{};
    report.out = out;
    report.sequences = static_cast<u32>(count_);
    report.max_length = kMaxPositions;
    return report;
  }

  void select(int k, const TopkOutput& report) const {
    if (count_ == 0) return;
    const int64_t width = scores_.size(1);
    TopkPlan plan =
        plan_topk({.rows = count_, .width = width, .aligned = scores_.rows_are_aligned(kPackBytes), .k = k},
                  {.compute_units = call_.device().compute_units(),
                   .lds_budget = call_.target().topk_lds_bytes,
                   .unit_lds_bytes = call_.device().properties().lds_bytes,
                   .max_parts = call_.constant(kMaxParts),
                   .blocks_per_cu = call_.constant(kBlocksPerCu)});
    if (plan.split.parts > 1) plan.split.mailboxes = call_.scratch<u64>(count_ * kTopkSplitCandidates);
    kSelect.variant(plan.threads, plan.long_rows)
        .launch(call_, {.blocks = count_, .blocks_y = plan.split.parts, .lds_bytes = plan.lds_bytes},
                {.scores = scores_.as<float>(),
                 .score_stride = scores_.stride(0),
                 .lengths = lengths_,
                 .starts = starts_,
                 .width = static_cast<u32>(width),
                 .k = static_cast<u32>(k),
                 .buffer_capacity = static_cast<u32>(plan.buffer_capacity),
                 .buffers_scores = plan.buffers_scores,
                 .split = plan.split,
                 .output = report});
  }

 private:
  Call& call_;
  const Tensor& scores_;
  Dim count_{"rows"};
  const i32* lengths_ = nullptr;
  const i32* starts_ = nullptr;
};

void look_up_in(const Tensor& table, int64_t page_size, TopkOutput& report) {
  // A page of 2^30 positions already holds any row.
  const int page_shift = std::min(std::countr_zero(static_cast<u64>(page_size)), 30);
  report.table = table.as<i32>();
  report.table_stride = table.stride(0);
  report.sequences = static_cast<u32>(table.size(0));
  report.page_shift = page_shift;
  report.max_length =
      static_cast<u32>(std::min(std::min(table.size(1), kMaxPositions) << page_shift, kMaxPositions));
}

void fast_topk(Call& call, const Tensor& score, const Tensor& indices, const Tensor& lengths,
               const std::optional<Tensor>& row_starts) {
  Rows rows(call, "score", score, "lengths", lengths, row_starts);
  rows.select(kFastTopkK, rows.report_to(rows.output("indices", indices, kFastTopkK)));
}

void fast_topk_paged(Call& call, const Tensor& score, const Tensor& lengths, const Tensor& dst_page_table,
                     const Tensor& src_page_table, const Tensor& cu_seqlens_q,
                     const std::optional<Tensor>& row_starts) {
  Rows rows(call, "score", score, "lengths", lengths, row_starts);
  TopkOutput report = rows.report_to(rows.output("dst_page_table", dst_page_table, kFastTopkK));
  Dim sequences{"sequences"}, slots{"slots"};
  call.expect("page_table_size_1", src_page_table).of(DType::kInt32).shape({sequences, slots}).dense_rows();
  call.expect("cu_seqlens_q", cu_seqlens_q).of(DType::kInt32).shape({plus(sequences, 1)}).contiguous();

  look_up_in(src_page_table, 1, report);
  const bool decoding = sequences == rows.count() && !row_starts;
  if (!decoding) report.sequence_ends = cu_seqlens_q.as<i32>() + 1;
  rows.select(kFastTopkK, report);
}

void fast_topk_ragged(Call& call, const Tensor& score, const Tensor& lengths,
                      const Tensor& topk_indices_ragged, const Tensor& topk_indices_offset,
                      const std::optional<Tensor>& row_starts) {
  Rows rows(call, "score", score, "lengths", lengths, row_starts);
  TopkOutput report = rows.report_to(rows.output("topk_indices_ragged", topk_indices_ragged, kFastTopkK));
  report.offsets = rows.one_per_row("topk_indices_offset", topk_indices_offset);
  rows.select(kFastTopkK, report);
}

void deepseek_v4_topk(Call& call, const Tensor& scores, const Tensor& seq_lens, const Tensor& page_table,
                      const Tensor& page_indices, int64_t page_size, const std::optional<Tensor>& raw_indices,
                      bool sort_output) {
  Rows rows(call, "scores", scores, "seq_lens", seq_lens, std::nullopt);
  Dim k{"k"}, pages{"pages"};
  call.expect("page_table", page_table).of(DType::kInt32).shape({rows.count(), pages}).dense_rows();
  TopkOutput report = rows.report_to(rows.output("page_indices", page_indices, k));
  require(k >= 1 && k <= kMaxDeepseekV4K, "page_indices has ", int64_t{k}, " columns, expected 1 to ",
          kMaxDeepseekV4K);
  require(page_size > 0 && std::has_single_bit(static_cast<u64>(page_size)), "page_size is ", page_size,
          ", expected a power of two");
  if (raw_indices) report.raw_positions = rows.output("raw_indices", *raw_indices, k);

  look_up_in(page_table, page_size, report);
  report.sorted = sort_output;
  rows.select(static_cast<int>(k), report);
}

const Operator<fast_topk> kFastTopk{
    "fast_topk(Tensor score, Tensor! indices, Tensor lengths, Tensor? row_starts) -> ()",
    {.wrapper_names = {{"fast_topk", "fast_topk_v2"}}}};
const Operator<fast_topk_paged> kFastTopkPaged{
    "fast_topk_transform_fused(Tensor score, Tensor lengths, Tensor! dst_page_table, Tensor src_page_table, "
    "Tensor cu_seqlens_q, Tensor? row_starts) -> ()",
    {.wrapper_names = {{"src_page_table", "page_table_size_1"}}}};
const Operator<fast_topk_ragged> kFastTopkRagged{
    "fast_topk_transform_ragged_fused(Tensor score, Tensor lengths, Tensor! topk_indices_ragged, "
    "Tensor topk_indices_offset, Tensor? row_starts) -> ()"};
const Operator<deepseek_v4_topk> kDeepseekV4Topk{
    "deepseek_v4_topk_transform_512(Tensor scores, Tensor seq_lens, Tensor page_table, Tensor! page_indices, "
    "int page_size, Tensor!? raw_indices, bool sort_output=False) -> ()"};

}  // namespace
}  // namespace sglk
