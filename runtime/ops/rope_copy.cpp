#include "kernel_sources/rope/rope_copy_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

const Kernel<RopeCopyArgs> kRopeCopy{
    {.file = "rope/rope_copy.hip", .function = "rope_copy", .threads = kRowThreads}};

void rotate_interleaved(Call& call, const Tensor& query_out, const Tensor& key_out, const Tensor& positions,
                        const Tensor& query, const Tensor& key, const Tensor& cos_sin_cache) {
  Dim tokens{"tokens"}, query_heads{"query_heads"}, key_heads{"key_heads"}, runs{"runs"},
      rows{"max_position"};
  call.expect("query", query).half();
  const auto checked_heads = [&](const char* name, const Tensor& tensor, Dim& heads) {
    call.expect(name, tensor)
        .of(query.dtype)
        .shape({tokens, heads, times(kRunLength, runs)})
        .dense_rows()
        .aligned(kPackBytes);
    return rows_of(name, tensor.data, tensor.stride(0), tensor.stride(1));
  };
  RopeCopyArgs args{.query = checked_heads("query", query, query_heads),
                    .key = checked_heads("key", key, key_heads),
                    .query_out = checked_heads("query_out", query_out, query_heads),
                    .key_out = checked_heads("key_out", key_out, key_heads)};
  call.expect("positions", positions).of(DType::kInt64).shape({tokens}).contiguous();
  call.expect("cos_sin_cache", cos_sin_cache)
      .of(DType::kFloat32)
      .shape({rows, query.size(2)})
      .contiguous()
      .aligned(kPackBytes);
  require(rows > 0 || tokens == 0, "cos_sin_cache has no rows, expected one for each position");
  if (query.elements() + key.elements() == 0) return;

  args.token_positions = positions.as<i64>();
  args.table = cos_sin_cache.as<float>();
  args.positions = rows;
  args.query_heads = query_heads;
  args.threads_per_head = Divisor(runs);
  args.head_size = query.size(2);
  args.format = float_format(query.dtype);
  launch_rows(call, kRopeCopy.variant(), {.rows = tokens, .lanes = (query_heads + key_heads) * runs}, args);
}

const Operator<rotate_interleaved> kRotateInterleaved{
    "rotate_interleaved(Tensor! query_out, Tensor! key_out, Tensor positions, Tensor query, Tensor key, "
    "Tensor cos_sin_cache) -> ()",
    {.library = "sglk"}};

}  // namespace
}  // namespace sglk
