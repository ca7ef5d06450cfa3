#include <algorithm>

#include "kernel_sources/grammar/token_mask_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

// Logits are only ever bits here, so the two half-precision types share their kernels.
const Kernel<TokenMaskArgs, DType> kMaskTokens{
    {.file = "grammar/token_mask.hip", .function = "mask_tokens", .threads = kTokenMaskThreads},
    types({DType::kUInt16, DType::kUInt32})};
const Kernel<FewTokensArgs, DType> kMaskFewTokens{
    {.file = "grammar/token_mask.hip", .function = "mask_few_tokens", .threads = kTokenMaskThreads},
    types({DType::kUInt16, DType::kUInt32})};

// Up to this, a call is bound by latency, and each thread takes one pack. H100.
const Constant kFewPacksPerCu{"mask_few_packs_per_cu", 2048};

u32 minus_infinity(DType dtype) {
  if (dtype == DType::kFloat32) return 0xFF800000;
  return dtype == DType::kFloat16 ? 0xFC00FC00 : 0xFF80FF80;
}

Expectation expect_rows(Call& call, const char* name, const Tensor& tensor, Dim& rows, Dim& width) {
  const Expectation expectation = call.expect(name, tensor);
  if (tensor.rank() != 1) expectation.shape({rows, width});
  return expectation.flattened(rows, width);
}

void apply_token_bitmask(Call& call, const Tensor& logits, const Tensor& bitmask,
                         const std::optional<Tensor>& indices) {
  Dim rows{"rows"}, vocabulary{"vocabulary"}, mask_rows{"mask_rows"}, words{"words"}, count{"count"};
  expect_rows(call, "logits", logits, rows, vocabulary).floating();
  expect_rows(call, "bitmask", bitmask, indices ? mask_rows : rows, words).of(DType::kInt32);
  if (indices) call.expect("indices", *indices).of(DType::kInt32).shape({count}).contiguous();
  require(words <= ceil_div(logits.size(-1), 32), "bitmask has ", bitmask.size(-1),
          " words a row, expected at most ", ceil_div(logits.size(-1), 32), " for a vocabulary of ",
          logits.size(-1));
  const int64_t tokens = std::min<int64_t>(vocabulary, 32 * words), selections = indices ? count : rows;
  require(std::max({tokens, selections, int64_t{rows}}) <= kMaxItemsPerLaunch,
          "logits or indices has an axis that is too long, expected at most ", kMaxItemsPerLaunch);
  if (tokens == 0 || selections == 0) return;

  const int64_t packs = ceil_div(tokens * logits.element_bytes, kPackBytes);
  const int64_t pack_tokens = kPackBytes / logits.element_bytes;
  const DType bits = logits.element_bytes == 2 ? DType::kUInt16 : DType::kUInt32;
  const bool whole_packs = tokens % pack_tokens == 0 && logits.rows_are_aligned(kPackBytes);
  if (!indices && whole_packs && rows * round_up(packs, kTokenMaskThreads) <= call.per_gpu(kFewPacksPerCu)) {
    kMaskFewTokens.variant(bits).launch(call,
                                        {.blocks = ceil_div(packs, kTokenMaskThreads), .blocks_y = rows},
                                        {.logits = logits.data,
                                         .mask = bitmask.as<u32>(),
                                         .logits_stride = *logits.flat_row_stride(),
                                         .mask_stride = *bitmask.flat_row_stride(),
                                         .last_pack_token = static_cast<u32>(tokens - pack_tokens),
                                         .minus_infinity = minus_infinity(logits.dtype)});
    return;
  }

  const int64_t blocks_per_row = ceil_div(packs, kTokenMaskThreads * kTokenMaskPacksPerThread);
  for_each_launch({.rows = selections, .lanes = blocks_per_row * kTokenMaskThreads},
                  [&](const RowGrid& grid) {
                    kMaskTokens.variant(bits).launch(
                        call, {.blocks = grid.rows * blocks_per_row},
                        {.logits = logits.data,
                         .mask = bitmask.as<u32>(),
                         .selected_rows = data_or_null<i32>(indices),
                         .logits_stride = *logits.flat_row_stride(),
                         .mask_stride = *bitmask.flat_row_stride(),
                         .first_selection = grid.first_row,
                         .rows = static_cast<u32>(indices ? std::min<int64_t>(rows, mask_rows) : rows),
                         .tokens = static_cast<u32>(tokens),
                         .minus_infinity = minus_infinity(logits.dtype),
                         .blocks_per_row = Divisor(blocks_per_row)});
                  });
}

const Operator<apply_token_bitmask> kApplyTokenBitmask{
    "apply_token_bitmask_inplace_cuda(Tensor! logits, Tensor bitmask, Tensor? indices=None) -> ()"};

}  // namespace
}  // namespace sglk
