#include "runtime/ops/attention/launch.h"

#include <bit>
#include <optional>

#include "runtime/operator/choose.h"
#include "runtime/operator/kernel.h"

namespace sglk {
namespace {

constexpr int kFewRows = 16;

struct Shape {
  int rows;             // of a workgroup
  int keys;             // of a stage
  int resident_blocks;  // as many as the registers allow
};

Shape few_rows(int width) {
  if (width == 64) return {kFewRows, 64, 4};
  return {kFewRows, width == 128 ? 64 : 32, width == 512 ? 1 : 2};
}

// Only for heads of up to 128. RDNA has too few registers for the larger shape.
Shape many_rows(MatrixUnit unit, int width) {
  if (width == 64) return {64, 64, 3};
  return unit == MatrixUnit::kWmmaGfx11 || unit == MatrixUnit::kWmmaGfx12 ? Shape{64, 32, 2}
                                                                          : Shape{128, 64, 1};
}

std::optional<Shape> shape_on(MatrixUnit unit, int width, int rows, int keys) {
  const Shape shape = rows == kFewRows || width > 128 ? few_rows(width) : many_rows(unit, width);
  const bool is_it = unit != MatrixUnit::kNone && shape.rows == rows && shape.keys == keys;
  return is_it ? std::optional(shape) : std::nullopt;
}

std::optional<Shape> shape_anywhere(int width, int rows, int keys) {
  return shape_on(keys == 32 ? MatrixUnit::kWmmaGfx11 : MatrixUnit::kMfma, width, rows, keys);
}

const Kernel<AttentionArgs, DType, int, int, int> kAttend{
    {.file = "attention/attend.hip",
     .function = "attend",
     .waves = [](DType, int width, int rows, int) { return attention_waves(width, rows); },
     .resident_blocks = [](DType, int width, int rows,
                           int keys) { return shape_anywhere(width, rows, keys)->resident_blocks; },
     .exists = [](DType, int width, int rows,
                  int keys) { return shape_anywhere(width, rows, keys).has_value(); },
     .exists_on = [](const Target& target, DType, int width, int rows,
                     int keys) { return shape_on(target.matrix, width, rows, keys).has_value(); }},
    half_types(),
    numbers("d", {64, 128, 256, 512}),
    numbers("rows", {kFewRows, 64, 128}),
    numbers("keys", {32, 64})};

const Kernel<MergeArgs> kMerge{
    {.file = "attention/merge.hip",
     .function = "merge_parts",
     .threads = kMergeThreads,
     .exists_on = [](const Target& target) { return target.matrix != MatrixUnit::kNone; }}};

// The threads that the merge may spread over. H100.
const Constant kMergeThreadsPerUnit{"attention_merge_threads_per_cu", 256};

constexpr int64_t kMostPartBytes = 120 << 20, kMostRanges = 4096, kMostMergeThreads = int64_t{1} << 31;

constexpr int64_t kMostSplitRequests = 1 << 20;  // their line's length must fit 32 bits

struct Method {
  std::string_view name;
  Shape shape;
  bool splits;
};

class Division {
 public:
  Division(const Call& call, const Batch& batch, int width) : call_(call), batch_(batch), width_(width) {}

  int64_t request_rows() const { return int64_t{batch_.max_new} * batch_.group.value(); }
  int64_t batch_rows() const { return int64_t{batch_.tokens} * batch_.group.value(); }
  int64_t part_floats() const { return request_rows() * batch_.key_heads.value() * (width_ + 2); }

  // Enough to fill the GPU once, if requests have the mean number of rows.
  int64_t ranges(const Shape& shape, int doublings = 0) const {
    const int64_t blocks = ceil_div(mean_rows(), shape.rows) * batch_.key_heads.value();
    const int64_t room = int64_t{shape.resident_blocks} * call_.device().compute_units();
    const int64_t most = std::min<int64_t>(kMostRanges, kMostPartBytes / sizeof(float) / 2 / part_floats());
    const bool can_merge = part_floats() * batch_.requests < kMostMergeThreads;
    const int64_t count = doubled_share(room, blocks, doublings, can_merge ? std::max<int64_t>(most, 1) : 1);

    // A range that holds parts of two requests starts twice. With as many for each, equal requests have none.
    const int64_t spare = count % batch_.requests;
    return 16 * spare <= count ? count - spare : count;
  }

  // The rule's comes first.
  std::vector<Method> methods() const {
    const bool has_choice = width_ <= 128 && request_rows() > kFewRows;
    const Shape few = few_rows(width_), many = many_rows(call_.target().matrix, width_);
    const bool takes_many = has_choice && mean_rows() > many.rows / 4 + kFewRows;
    std::vector<Method> methods;
    for (const bool is_many : {takes_many, !takes_many}) {
      if (is_many && !has_choice) continue;
      const Shape& shape = is_many ? many : few;
      const Method split{is_many ? "split-many" : "split-few", shape, true},
          whole{is_many ? "whole-many" : "whole-few", shape, false};
      methods.push_back(is_worth_splitting(shape) ? split : whole);
      // Where the rule splits, whole is no candidate: it could win on requests that are alike, and a graph's
      // are not.
      if (!is_worth_splitting(shape) && batch_.requests <= kMostSplitRequests) methods.push_back(split);
    }
    return methods;
  }

 private:
  int64_t mean_rows() const { return ceil_div(batch_rows(), batch_.requests); }

  // Long turns differ in their rows, which ranges do not weigh, and may have blocks enough.
  bool is_worth_splitting(const Shape& shape) const {
    const int64_t count = ranges(shape);
    return count > 1 && batch_.requests <= kMostSplitRequests &&
           (request_rows() <= int64_t{2} * shape.rows || count > batch_.requests);
  }

  const Call& call_;
  const Batch& batch_;
  int width_;
};

void merge(Call& call, DType dtype, int width, const AttentionArgs& args, int doublings) {
  const Batch& batch = args.batch;
  const int64_t request_rows = int64_t{args.output.part_rows} * batch.key_heads.value();
  const int64_t runs = batch.requests * request_rows * (width / kMergedRun);
  const int64_t most_lanes = std::bit_floor(std::min<uint64_t>(batch.ranges.value() / 2, 32));
  const int64_t lanes =
      doubled(std::bit_floor<uint64_t>(call.per_gpu(kMergeThreadsPerUnit) / runs), doublings,
              std::min<int64_t>(most_lanes, std::bit_floor<uint64_t>(kMostMergeThreads / runs)));
  kMerge.variant().launch(call, {.blocks = ceil_div(runs * lanes, kMergeThreads)},
                          {.batch = batch,
                           .output = args.output,
                           .log2_of_lanes = static_cast<u32>(std::countr_zero<uint64_t>(lanes)),
                           .log2_of_runs = static_cast<u32>(std::countr_zero<u32>(width / kMergedRun)),
                           .request_rows = Divisor(request_rows),
                           .format = float_format(dtype)});
}

}  // namespace

void launch_attention(Call& call, DType dtype, int width, AttentionArgs args) {
  Batch& batch = args.batch;
  const Division division(call, batch, width);
  const std::vector<Method> methods = division.methods();
  const auto [method, doublings] = choose(call, methods.front(), methods, [&] {
    return concat("attention ", dtype, args.is_cache_fp8 ? " fp8 " : " ", batch.key_heads.value(), 'x',
                  batch.group.value(), 'x', width, " requests ", std::bit_ceil(batch.requests), " new ",
                  std::bit_ceil(batch.max_new));
  });

  const Shape& shape = method.shape;
  const int64_t ranges = method.splits ? division.ranges(shape, doublings[0]) : 1;
  const int64_t row_blocks = method.splits ? ceil_div(division.request_rows(), shape.rows)
                                           : division.batch_rows() / shape.rows + batch.requests;
  batch.log2_of_stage_keys = std::countr_zero<u32>(shape.keys);
  batch.is_split = method.splits;
  batch.ranges = Divisor(ranges);
  args.row_blocks = Divisor(row_blocks);
  if (ranges > 1) {
    args.output.part_rows = division.request_rows();
    args.output.part_sums = call.scratch<float>(2 * ranges * division.part_floats());
    args.output.part_norms =
        args.output.part_sums + 2 * ranges * division.request_rows() * batch.key_heads.value() * width;
  }
  kAttend.variant(dtype, width, shape.rows, shape.keys)
      .launch(call, {.blocks = ranges * row_blocks * batch.key_heads.value()}, args);
  if (ranges > 1) merge(call, dtype, width, args, doublings[1]);
}

}  // namespace sglk
