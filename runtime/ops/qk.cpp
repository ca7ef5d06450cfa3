#include "kernel_sources/rope/qk_args.h"
#include "runtime/operator/fp8_output.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"
#include "runtime/operator/rows.h"

namespace sglk {
namespace {

using MaybeTensor = std::optional<Tensor>;

constexpr int kManyHeads = 4;  // for each lane

// Up to this, a call is bound by latency, and is spread over as many threads as can be. H100.
const Constant kFewThreadsPerCu{"qk_few_threads_per_cu", 2048};

// A decode call has one head in each lane, and is faster with a constant number of lanes.
const Kernel<QkArgs, DType, int, int> kQk{
    {.file = "rope/qk.hip",
     .function = "qk_norm_rope_store",
     .threads = kRowThreads,
     .resident_blocks = [](DType, int heads, int) { return heads == 1 ? 6 : 5; },
     .exists = [](DType, int heads, int lanes) { return (heads == 1) == (lanes != kRunTimeLanes); },
     .family = "fused"},
    half_types(),
    numbers("heads", {1, kManyHeads}),
    numbers("lanes", {kRunTimeLanes, 4, 8, 16})};

const Kernel<KvStoreArgs> kStoreAnyHeads{
    {.file = "rope/kv_store.hip", .function = "store_any_heads", .threads = kRowThreads, .family = "fused"}};

constexpr int64_t kMaxStoredWidth = 512;

// A step runs if all its tensors are given, and is refused if only some are.
bool are_given(std::initializer_list<std::pair<const char*, bool>> step) {
  const auto *given = std::ranges::find(step, true, &std::pair<const char*, bool>::second),
             *missing = std::ranges::find(step, false, &std::pair<const char*, bool>::second);
  if (given != step.end() && missing != step.end())
    fail(missing->first, " is None, expected a tensor, since ", given->first, " is given");
  return missing == step.end();
}

// The strides are multiplied by `unit`.
Rows expect_heads(Call& call, const char* name, const Tensor& tensor, DType dtype,
                  std::initializer_list<Extent> shape, int unit = 1) {
  const Expectation expectation = call.expect(name, tensor).of(dtype).shape(shape).dense_rows();
  // FP8 heads of an odd number of runs cannot all start on whole packs, and are written a run at a time.
  const bool has_half_packs = tensor.element_bytes == 1 && tensor.size(2) % kPackBytes != 0;
  expectation.aligned(has_half_packs ? kRunLength : kPackBytes);
  return rows_of(name, tensor.data, tensor.stride(0) * unit, tensor.stride(1) * unit);
}

const void* expect_weight(Call& call, const char* name, const Tensor& weight, const Tensor& k) {
  call.expect(name, weight).of(k.dtype).shape({k.size(2)}).contiguous().aligned(kPackBytes);
  return weight.data;
}

void expect_rotation(Call& call, const Tensor& positions, const Tensor& table, const Tensor& k,
                     QkArgs& args) {
  Dim max_position{"max_position"}, rotated{"rotated"};
  const int64_t width = k.size(2);
  call.expect("positions", positions).of(DType::kInt64).shape({k.size(0)}).contiguous();
  call.expect("cos_sin_cache", table).of(DType::kFloat32).shape({max_position, rotated}).contiguous();
  require(rotated > 0 && rotated <= width && rotated % kQkColumnsPerLane == 0, "cos_sin_cache has ",
          table.size(1), " columns, expected a multiple of ", kQkColumnsPerLane, " up to ", width);
  require(max_position > 0, "cos_sin_cache has no rows, expected one for each position");
  call.expect("cos_sin_cache", table).aligned(kPackBytes);
  args.positions = positions.as<i64>();
  args.table = table.as<float>();
  args.table_rows = std::min<int64_t>(max_position, UINT32_MAX);
  args.rotated = rotated;
}

void expect_caches(Call& call, const Tensor& slots, const Tensor& k_cache, const Tensor& v_cache,
                   const Tensor& k, KvCaches& caches) {
  Dim count{"slots"};
  call.expect("slots", slots).of(DType::kInt64).shape({k.size(0)}).contiguous();
  call.expect("k_cache", k_cache).of({k.dtype, DType::kFloat8Ocp, DType::kFloat8Fnuz, DType::kUInt8});
  const std::initializer_list<Extent> shape{count, k.size(1), k.size(2)};
  caches.k = expect_heads(call, "k_cache", k_cache, k_cache.dtype, shape, k_cache.element_bytes);
  caches.v = expect_heads(call, "v_cache", v_cache, k_cache.dtype, shape, k_cache.element_bytes);
  require(count <= UINT32_MAX, "k_cache has ", k_cache.size(0), " slots, expected under 2^32");
  caches.slots = slots.as<i64>();
  caches.slot_count = count;
  caches.are_fp8 = k_cache.dtype != k.dtype;
  caches.format = call.fp8_format(k_cache.dtype);
}

void launch(Call& call, const Tensor& k, QkArgs args) {
  const int64_t tokens = k.size(0), lanes = k.size(2) / kQkColumnsPerLane;
  const int64_t heads = tokens * (int64_t{args.q.head_count} + args.k.head_count + args.v.head_count);
  const int per_lane = heads * lanes <= call.per_gpu(kFewThreadsPerCu) ? 1 : kManyHeads;
  int64_t rows = 0;
  for (QkSection* section : {&args.q, &args.k, &args.v}) {
    const u32 rows_per_token = ceil_div(section->head_count, per_lane);
    section->first_row = rows;
    section->rows = tokens * rows_per_token;
    section->rows_per_token = Divisor(std::max(rows_per_token, 1U));
    rows += round_up(tokens * rows_per_token, kRowThreads / lanes);
  }
  launch_rows(call, kQk.variant(k.dtype, per_lane, per_lane == 1 ? lanes : kRunTimeLanes), {rows, lanes},
              args);
}

void qk_norm_rope_store(Call& call, const MaybeTensor& q, const Tensor& k, const MaybeTensor& q_weight,
                        const MaybeTensor& k_weight, double eps, double weight_offset,
                        const MaybeTensor& positions, const MaybeTensor& cos_sin_cache, bool is_neox,
                        const MaybeTensor& v, const MaybeTensor& slots, const MaybeTensor& k_cache,
                        const MaybeTensor& v_cache, const MaybeTensor& k_scale, const MaybeTensor& v_scale) {
  Dim tokens{"tokens"}, q_heads{"q_heads"}, k_heads{"k_heads"}, width{"head_size"};
  QkArgs args{
      .eps = static_cast<float>(eps), .weight_offset = static_cast<float>(weight_offset), .is_neox = is_neox};
  call.expect("k", k).half();
  args.k.heads = expect_heads(call, "k", k, k.dtype, {tokens, k_heads, width});
  const bool is_usual_width = width == 64 || width == 128 || width == 256;
  const bool only_stores = v && !k_weight && !positions;
  require(is_usual_width || (only_stores && width > 0 && width % kRunLength == 0 && width <= kMaxStoredWidth),
          "k has heads of ", k.size(2),
          ", expected 64, 128 or 256 or, for the store alone, a multiple of 8 up to ", kMaxStoredWidth);
  if (q) args.q.heads = expect_heads(call, "q", *q, k.dtype, {tokens, q_heads, width});

  const bool normalizes =
      q || q_weight ? are_given({{"k_weight", k_weight.has_value()}, {"q_weight", q_weight.has_value()}})
                    : k_weight.has_value();
  if (q_weight) args.q.weight = expect_weight(call, "q_weight", *q_weight, k);
  if (k_weight) args.k.weight = expect_weight(call, "k_weight", *k_weight, k);

  const bool rotates =
      are_given({{"positions", positions.has_value()}, {"cos_sin_cache", cos_sin_cache.has_value()}});
  if (positions && cos_sin_cache) expect_rotation(call, *positions, *cos_sin_cache, k, args);

  const bool stores = are_given({{"v", v.has_value()},
                                 {"slots", slots.has_value()},
                                 {"k_cache", k_cache.has_value()},
                                 {"v_cache", v_cache.has_value()}});
  if (v) args.v.heads = expect_heads(call, "v", *v, k.dtype, {tokens, k_heads, width});
  if (slots && k_cache && v_cache) expect_caches(call, *slots, *k_cache, *v_cache, k, args.caches);
  if (k_scale) args.caches.k_scale = expect_one_scale(call, "k_scale", *k_scale).at<float>(0, 0);
  if (v_scale) args.caches.v_scale = expect_one_scale(call, "v_scale", *v_scale).at<float>(0, 0);

  if (!(normalizes || rotates || stores)) return;
  if (!is_usual_width) {
    const int64_t runs = width / kRunLength;
    launch_rows(call, kStoreAnyHeads.variant(), {tokens, k_heads * runs},
                {.k = args.k.heads,
                 .v = args.v.heads,
                 .threads_per_head = Divisor(runs),
                 .format = float_format(k.dtype),
                 .caches = args.caches});
    return;
  }
  args.reciprocal_of_width = 1.0F / static_cast<float>(width);
  args.q.head_count = q && (normalizes || rotates) ? q->size(1) : 0;
  args.k.head_count = k_heads;
  args.v.head_count = stores ? k.size(1) : 0;
  launch(call, k, args);
}

const Operator<qk_norm_rope_store> kQkNormRopeStore{
    "qk_norm_rope_store(Tensor!? q, Tensor! k, Tensor? q_weight=None, Tensor? k_weight=None, float "
    "eps=1e-06, "
    "float weight_offset=0., Tensor? positions=None, Tensor? cos_sin_cache=None, bool is_neox=True, "
    "Tensor? v=None, Tensor? slots=None, Tensor!? k_cache=None, Tensor!? v_cache=None, Tensor? k_scale=None, "
    "Tensor? v_scale=None) -> ()",
    {.library = "sglk"}};

}  // namespace
}  // namespace sglk
