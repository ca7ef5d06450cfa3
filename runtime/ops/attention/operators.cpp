#include <climits>
#include <cmath>
#include <numbers>

#include "runtime/operator/axis.h"
#include "runtime/operator/operator.h"
#include "runtime/ops/attention/launch.h"

namespace sglk {
namespace {

// Kernels count query heads over all tokens in 32 bits.
constexpr int64_t kMaxQueryRows = 1 << 28;

// The arguments that both operators have.
struct Cache {
  const Tensor& k;
  const Tensor& v;
  const Tensor& indptr;
  const Tensor& indices;
  double scale;
  double k_scale;
  double v_scale;
  double logit_cap;
  const std::optional<Tensor>& sinks;
};

Heads expect_heads(Call& call, const char* name, const Tensor& tensor, std::initializer_list<DType> dtypes,
                   std::initializer_list<Extent> shape) {
  call.expect(name, tensor).of(dtypes).shape(shape).dense_rows().aligned(kPackBytes);
  const int64_t row_bytes = tensor.stride(0) * tensor.element_bytes;
  require(row_bytes <= UINT32_MAX, name, " has rows ", row_bytes, " bytes apart, expected under 4 GiB");
  return {tensor.as<u8>(), static_cast<u64>(tensor.stride(1) * tensor.element_bytes),
          static_cast<u32>(row_bytes)};
}

void expect_offsets(Call& call, const char* name, const Tensor& tensor, std::initializer_list<DType> dtypes,
                    int64_t requests) {
  Dim entries{"entries"};
  call.expect(name, tensor).of(dtypes).shape({entries}).at_least(requests + 1).contiguous();
}

Scoring scoring_of(const Cache& cache) {
  const double cap = cache.logit_cap;
  require(cap >= 0, "logit_cap is ", cap, ", expected 0 for none, or more");
  const bool is_capped = cap > 0 && std::isfinite(cap);
  const double inner = cache.scale * (is_capped ? 1 / cap : std::numbers::log2e);
  return {.inner_for_cached = static_cast<float>(inner * cache.k_scale),
          .inner_for_new = static_cast<float>(inner),
          .outer = static_cast<float>(is_capped ? cap * std::numbers::log2e : 0),
          .v_scale = static_cast<float>(cache.v_scale),
          .window = INT32_MAX};
}

AttentionArgs expect_common(Call& call, const Tensor& out, const Tensor& q, const Cache& cache,
                            std::optional<int64_t> requests) {
  Dim tokens{"tokens"}, heads{"heads"}, key_heads{"key heads"}, width{"width"}, slots{"slots"},
      listed{"listed"};
  AttentionArgs args{
      .q = expect_heads(call, "q", q, {DType::kFloat16, DType::kBFloat16}, {tokens, heads, width})};
  require(call.target().matrix != MatrixUnit::kNone, "q is on a ", call.target().name,
          ", expected a GPU with matrix instructions that sglk knows");
  require(width == 64 || width == 128 || width == 256 || width == 512, "q has heads of ", q.size(2),
          ", expected 64, 128, 256 or 512");
  require(tokens * heads <= kMaxQueryRows, "q has ", tokens * heads,
          " heads over all tokens, expected at most 2^28");
  args.output.out = expect_heads(call, "out", out, {q.dtype}, {tokens, heads, width});

  const DType fp8 = call.target().fp8 == Fp8Format::kFnuz ? DType::kFloat8Fnuz : DType::kFloat8Ocp;
  args.k_cache = expect_heads(call, "k_cache", cache.k, {q.dtype, fp8}, {slots, key_heads, width});
  args.v_cache = expect_heads(call, "v_cache", cache.v, {cache.k.dtype}, {slots, key_heads, width});
  require(key_heads > 0 && heads % key_heads == 0, "q has ", q.size(1),
          " heads, expected a multiple of k_cache's ", cache.k.size(1));
  require(slots <= UINT32_MAX, "k_cache has ", cache.k.size(0), " slots, expected under 2^32");
  expect_offsets(call, "kv_indptr", cache.indptr, {DType::kInt32}, requests.value_or(tokens));
  call.expect("kv_indices", cache.indices).of(DType::kInt64).shape({listed}).contiguous();
  if (cache.sinks) {
    call.expect("sinks", *cache.sinks).of({q.dtype, DType::kFloat32}).shape({heads}).contiguous();
    args.output.sinks = cache.sinks->data;
    args.output.sink_format = float_format(cache.sinks->dtype);
  }

  args.batch = {.kv_indptr = cache.indptr.as<i32>(),
                .requests = static_cast<u32>(requests.value_or(tokens)),
                .listed = static_cast<u32>(slots == 0 ? 0 : std::min<int64_t>(listed, INT32_MAX)),
                .tokens = static_cast<u32>(tokens),
                .max_new = 1,
                .group = Divisor(std::max<int64_t>(heads / key_heads, 1)),
                .key_heads = Divisor(key_heads)};
  args.kv_indices = cache.indices.as<i64>();
  args.last_slot = slots - 1;
  args.is_cache_fp8 = cache.k.dtype == fp8;
  args.scoring = scoring_of(cache);
  return args;
}

void decode_attention(Call& call, const Tensor& out, const Tensor& q, const Tensor& k_cache,
                      const Tensor& v_cache, const Tensor& kv_indptr, const Tensor& kv_indices, double scale,
                      double k_scale, double v_scale, double logit_cap, const std::optional<Tensor>& sinks) {
  const AttentionArgs args = expect_common(
      call, out, q, {k_cache, v_cache, kv_indptr, kv_indices, scale, k_scale, v_scale, logit_cap, sinks},
      std::nullopt);
  if (q.elements() > 0) launch_attention(call, q.dtype, static_cast<int>(q.size(2)), args);
}

void expect_mask(Call& call, const std::optional<Tensor>& mask, const std::optional<Tensor>& indptr,
                 AttentionArgs& args) {
  require(mask.has_value() == indptr.has_value(),
          "one of mask and mask_indptr is None, expected both or neither");
  if (!mask) return;
  Dim bytes{"bytes"};
  call.expect("mask", *mask).of({DType::kUInt8, DType::kBool}).shape({bytes}).contiguous();
  expect_offsets(call, "mask_indptr", *indptr, {DType::kInt64}, args.batch.requests);
  require(args.scoring.window == INT32_MAX, "window is ", args.scoring.window, ", expected none with a mask");
  require(args.batch.max_new <= kMaxMaskedKeys, "max_new is over ", kMaxMaskedKeys,
          ", expected at most that with a mask");
  args.mask = bytes > 0 ? mask->as<u8>() : nullptr;
  args.mask_indptr = indptr->as<i64>();
  args.last_of_mask = bytes - 1;
}

void extend_attention(Call& call, const Tensor& out, const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& qo_indptr, int64_t max_new, const Tensor& k_cache, const Tensor& v_cache,
                      const Tensor& kv_indptr, const Tensor& kv_indices, double scale, double k_scale,
                      double v_scale, double logit_cap, const std::optional<Tensor>& sinks, int64_t window,
                      const std::optional<Tensor>& mask, const std::optional<Tensor>& mask_indptr) {
  call.expect("q", q);
  expect_offsets(call, "qo_indptr", qo_indptr, {DType::kInt32, DType::kInt64}, 0);
  const int64_t requests = qo_indptr.size(0) - 1;
  require(requests <= kMaxQueryRows, "qo_indptr has ", requests, " requests, expected at most 2^28");
  require(max_new >= 0, "max_new is ", max_new, ", expected 0 or more");
  AttentionArgs args = expect_common(
      call, out, q, {k_cache, v_cache, kv_indptr, kv_indices, scale, k_scale, v_scale, logit_cap, sinks},
      requests);
  args.k = expect_heads(call, "k", k, {q.dtype}, {q.size(0), k_cache.size(1), q.size(2)});
  args.v = expect_heads(call, "v", v, {q.dtype}, {q.size(0), k_cache.size(1), q.size(2)});
  args.batch.qo_indptr = qo_indptr.as<i32>();
  args.batch.qo_words = qo_indptr.element_bytes / sizeof(i32);
  args.batch.max_new = std::min(max_new, q.size(0));
  if (window > 0) args.scoring.window = static_cast<i32>(std::min<int64_t>(window, INT32_MAX - 1));
  expect_mask(call, mask, mask_indptr, args);
  if (q.elements() > 0 && requests > 0 && max_new > 0)
    launch_attention(call, q.dtype, static_cast<int>(q.size(2)), args);
}

const Operator<decode_attention> kDecodeAttention{
    "decode_attention(Tensor! out, Tensor q, Tensor k_cache, Tensor v_cache, Tensor kv_indptr, Tensor "
    "kv_indices, "
    "float scale, float k_scale=1., float v_scale=1., float logit_cap=0., Tensor? sinks=None) -> ()",
    {.library = "sglk"}};
const Operator<extend_attention> kExtendAttention{
    "extend_attention(Tensor! out, Tensor q, Tensor k, Tensor v, Tensor qo_indptr, int max_new, Tensor "
    "k_cache, "
    "Tensor v_cache, Tensor kv_indptr, Tensor kv_indices, float scale, float k_scale=1., float v_scale=1., "
    "float logit_cap=0., Tensor? sinks=None, int window=-1, Tensor? mask=None, Tensor? mask_indptr=None) -> "
    "()",
    {.library = "sglk"}};

}  // namespace
}  // namespace sglk
