#include <algorithm>
#include <bit>
#include <limits>

#include "kernel_sources/dsv4/dsv4_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

// Columns for each lane. A small call is bound by one lane's latency, so it takes few. A large one takes
// many, for wide stores and fewer exchanges between lanes.
constexpr int kFewColumns = 8, kKeyColumns = 16, kIndexerColumns = 32;

const Kernel<QueryArgs, int> kQuery{
    {.file = "dsv4/query.hip", .function = "dsv4_query", .threads = kRowThreads},
    numbers("d", {128, 192, 512})};
const Kernel<KeyArgs, int> kKey{{.file = "dsv4/key.hip", .function = "dsv4_key", .threads = kRowThreads},
                                numbers("columns", {kFewColumns, kKeyColumns})};
const Kernel<IndexerArgs, Fp8Format, int> kIndexer{
    {.file = "dsv4/indexer.hip", .function = "dsv4_indexer", .threads = kRowThreads},
    fp8_formats(),
    numbers("columns", {kFewColumns, kIndexerColumns})};

// Up to this, a call is bound by latency, and is spread over as many threads as can be. H100.
const Constant kFewThreadsPerCu{"dsv4_few_threads_per_cu", 256};

int columns_per_lane(const Call& call, const Tensor& input, int usual) {
  return input.elements() / kFewColumns <= call.per_gpu(kFewThreadsPerCu) ? kFewColumns : usual;
}

// Positions and slots are int32, so no larger count can matter; and a negative one, read as unsigned, is
// beyond it.
u32 index_limit(int64_t count) {
  return std::min<int64_t>(count, std::numeric_limits<i32>::max());
}

RotationTable check_table(Call& call, const Tensor& freqs_cis, const Tensor& positions, Dim& tokens) {
  Dim max_position{"max_position"};
  call.expect("freqs_cis", freqs_cis)
      .of(DType::kFloat32)
      .shape({max_position, kRotatedColumns})
      .contiguous()
      .aligned(kPackBytes);
  call.expect("positions", positions).of(DType::kInt32).shape({tokens}).contiguous();
  require(max_position > 0 || tokens == 0, "freqs_cis has no rows, expected one for each position");
  return {.frequencies = freqs_cis.as<float>(),
          .token_positions = positions.as<i32>(),
          .positions = index_limit(max_position)};
}

void check_query(Call& call, const char* name, const Tensor& tensor, std::initializer_list<Extent> shape) {
  call.expect(name, tensor).of(DType::kBFloat16).shape(shape).dense_rows().aligned(kPackBytes);
  require(tensor.elements() == 0 || tensor.size(1) == 1 || tensor.stride(1) == tensor.size(2), name,
          " has a head stride of ", tensor.stride(1), ", expected ", tensor.size(2));
}

void q_norm_rope(Call& call, const Tensor& q_input, const Tensor& q_output, const Tensor& freqs_cis,
                 const Tensor& positions, double eps) {
  Dim tokens{"tokens"}, heads{"heads"}, width{"width"};
  check_query(call, "q_input", q_input, {tokens, heads, width});
  require(width == 128 || width == 192 || width == 512, "q_input has heads of ", q_input.size(2),
          " columns, expected 128, 192 or 512");
  check_query(call, "q_output", q_output, {tokens, heads, width});
  const RotationTable table = check_table(call, freqs_cis, positions, tokens);

  if (q_input.elements() == 0) return;

  launch_rows(call, kQuery.variant(width), {.rows = tokens * heads, .lanes = query_lanes(width)},
              {.input = q_input.as<BF16>(),
               .output = q_output.as<BF16>(),
               .input_token_stride = q_input.stride(0),
               .output_token_stride = q_output.stride(0),
               .table = table,
               .heads_per_token = Divisor(heads),
               .eps = static_cast<float>(eps)});
}

void k_norm_rope_flashmla(Call& call, const Tensor& kv, const Tensor& kv_weight, const Tensor& freqs_cis,
                          const Tensor& positions, const Tensor& out_loc, const Tensor& kvcache, double eps,
                          int64_t page_size) {
  Dim tokens{"tokens"}, pages{"pages"};
  call.expect("kv", kv).of(DType::kBFloat16).shape({tokens, kKeyWidth}).dense_rows().aligned(kPackBytes);
  call.expect("kv_weight", kv_weight)
      .of(DType::kBFloat16)
      .shape({kKeyWidth})
      .contiguous()
      .aligned(kPackBytes);
  const RotationTable table = check_table(call, freqs_cis, positions, tokens);
  call.expect("out_loc", out_loc).of(DType::kInt32).shape({tokens}).contiguous();
  require(page_size <= kMaxItemsPerLaunch && page_size > 0 && std::has_single_bit<u64>(page_size),
          "page_size is ", page_size, ", expected a power of two up to 2^30");
  const int64_t page_bytes = round_up((kKeyValueBytes + kKeyScaleBytes) * page_size, kKeyValueBytes);
  call.expect("kvcache", kvcache)
      .of(DType::kUInt8)
      .shape({pages, page_bytes})
      .dense_rows()
      .aligned(kPackBytes);

  const int columns = columns_per_lane(call, kv, kKeyColumns);
  launch_rows(call, kKey.variant(columns), {.rows = tokens, .lanes = kKeyWidth / columns},
              {.input = kv.as<BF16>(),
               .weight = kv_weight.as<BF16>(),
               .token_slots = out_loc.as<i32>(),
               .cache = kvcache.as<u8>(),
               .token_stride = kv.stride(0),
               .page_stride = kvcache.stride(0),
               .table = table,
               .slots = index_limit(pages * page_size),
               .log2_page_size = static_cast<u32>(std::countr_zero<u64>(page_size)),
               .eps = static_cast<float>(eps)});
}

void q_indexer_rope_hadamard_quant(Call& call, const Tensor& q_input, const Tensor& q_fp8,
                                   const Tensor& weight, const Tensor& weights_out, double weight_scale,
                                   const Tensor& freqs_cis, const Tensor& positions) {
  Dim tokens{"tokens"}, heads{"heads"};
  call.expect("q_input", q_input)
      .of(DType::kBFloat16)
      .shape({tokens, heads, kIndexerWidth})
      .contiguous()
      .aligned(kPackBytes);
  call.expect("q_fp8", q_fp8).fp8().shape({tokens, heads, kIndexerWidth}).contiguous().aligned(kPackBytes);
  call.expect("weight", weight).of(DType::kBFloat16).shape({tokens, heads}).contiguous();
  call.expect("weights_out", weights_out).of(DType::kFloat32).shape({tokens, heads, 1}).contiguous();
  const RotationTable table = check_table(call, freqs_cis, positions, tokens);

  if (q_input.elements() == 0) return;

  const int columns = columns_per_lane(call, q_input, kIndexerColumns);
  launch_rows(call, kIndexer.variant(call.fp8_format(q_fp8.dtype), columns),
              {.rows = tokens * heads, .lanes = kIndexerWidth / columns},
              {.input = q_input.as<BF16>(),
               .weight = weight.as<BF16>(),
               .codes = q_fp8.as<u8>(),
               .scaled_weight = weights_out.as<float>(),
               .table = table,
               .heads_per_token = Divisor(heads),
               .weight_scale = static_cast<float>(weight_scale)});
}

const Operator<q_norm_rope> kQNormRope{
    "dsv4_fused_q_norm_rope(Tensor q_input, Tensor! q_output, Tensor freqs_cis, Tensor positions, float eps) "
    "-> ()",
    {.in_place = {{"q_output", "q_input"}}}};
const Operator<k_norm_rope_flashmla> kKNormRope{
    "dsv4_fused_k_norm_rope_flashmla(Tensor kv, Tensor kv_weight, Tensor freqs_cis, Tensor positions, "
    "Tensor out_loc, Tensor! kvcache, float eps, int page_size) -> ()"};
const Operator<q_indexer_rope_hadamard_quant> kQIndexer{
    "dsv4_fused_q_indexer_rope_hadamard_quant(Tensor q_input, Tensor! q_fp8, Tensor weight, "
    "Tensor! weights_out, float weight_scale, Tensor freqs_cis, Tensor positions) -> ()"};

}  // namespace
}  // namespace sglk
