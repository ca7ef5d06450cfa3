#include <algorithm>
#include <bit>

#include "kernel_sources/sampling/sampling_args.h"
#include "runtime/operator/kernel.h"
#include "runtime/operator/operator.h"

namespace sglk {
namespace {

using namespace sampling;
using MaybeTensor = std::optional<Tensor>;
using SamplingKernel = Kernel<SamplingArgs, DType, bool>;

SamplingKernel sampling_kernel(const char* file, const char* function, int threads, int resident_blocks) {
  return SamplingKernel(
      {.file = file,
       .function = function,
       .threads = threads,
       .resident_blocks = resident_blocks,
       .exists = [](DType dtype, bool are_probs) { return !are_probs || dtype == DType::kFloat32; }},
      with_any_half(types({DType::kFloat32})), flag("probs", "logits"));
}

constexpr int kResidentBlocks = 2;

const SamplingKernel kSummarize =
    sampling_kernel("sampling/summarize.hip", "summarize_segments", kStreamThreads, 8);
const SamplingKernel kSparse =
    sampling_kernel("sampling/sparse.hip", "sample_sparse_rows", kThreads, kResidentBlocks);
const SamplingKernel kDense =
    sampling_kernel("sampling/dense.hip", "sample_dense_rows", kThreads, kResidentBlocks);
const Kernel<SamplingArgs> kRenormalize{
    {.file = "sampling/renormalize.hip", .function = "write_renormalized", .threads = kStreamThreads}};

// Workgroups that share the rows of a small batch. H100.
const Constant kBlocksPerCu{"sampling_blocks_per_cu", 1};

// More rows than this take turns in the scratch memory.
constexpr int64_t kMaxRowsAtOnce = 1024;
static_assert(kMaxRowsAtOnce * sizeof(Workspace) < 64 << 20);

template <class T>
void advance(T*& array, int64_t bytes) {
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  if (array) array = reinterpret_cast<T*>(reinterpret_cast<Byte*>(array) + bytes);
}

void skip_rows(SamplingArgs& args, int64_t rows, int value_bytes) {
  constexpr int64_t kWord = 4;
  advance(args.values, rows * args.row_stride * value_bytes);
  advance(args.renormalized, rows * args.renormalized_stride * kWord);
  advance(args.top_k, rows * kWord << args.top_k_is_i64);
  advance(args.tokens, rows * kWord << args.tokens_are_i64);
  for (const float** setting : {&args.temperature, &args.uniform, &args.top_p, &args.min_p})
    advance(*setting, rows * kWord);
}

void launch(Call& call, const Tensor& values, bool are_probs, SamplingArgs args) {
  const int64_t rows = values.size(0), vocabulary = values.size(1);
  if (rows == 0) return;
  const auto segment_tokens =
      std::bit_ceil<u32>(std::max<u32>(kChunkTokens, ceil_div(vocabulary, kMaxSegments)));
  args.values = values.data;
  args.format = float_format(values.dtype);
  args.row_stride = values.stride(0);
  args.vocabulary = vocabulary;
  args.segments = ceil_div(vocabulary, segment_tokens);
  args.log2_segment_tokens = std::countr_zero(segment_tokens);
  args.has_filters = args.top_k || args.top_p || args.min_p || args.renormalized;
  args.workspaces = call.scratch<Workspace>(std::min(rows, kMaxRowsAtOnce));

  const DType type = variant_type(values.dtype, false);  // servers sample from float32
  const int64_t stream_blocks = ceil_div(args.segments * kChunkLanes, kStreamThreads);
  const int64_t steps = ceil_div(args.segments, kSegmentsAtOnce);
  for (int64_t done = 0; done < rows; done += kMaxRowsAtOnce) {
    if (done > 0) skip_rows(args, kMaxRowsAtOnce, values.element_bytes);
    const int64_t batch = std::min(rows - done, kMaxRowsAtOnce);
    const int64_t room = std::max<int64_t>(1, call.per_gpu(kBlocksPerCu) / batch);
    args.parts = args.has_filters ? ceil_div(steps, ceil_div(steps, room)) : 1;
    const LaunchShape whole_rows{.blocks = stream_blocks, .blocks_y = batch},
        parts{.blocks = args.parts, .blocks_y = batch};
    kSummarize.variant(type, are_probs).launch(call, whole_rows, args);
    const int rounds = args.has_filters && vocabulary > kOneRoundVocabulary ? 2 : 1;
    for (int round = 1; round <= rounds; ++round) {
      args.is_second_round = round == 2;
      args.is_last_round = round == rounds;
      kSparse.variant(type, are_probs).launch(call, parts, args);
      if (args.has_filters) kDense.variant(type, are_probs).launch(call, parts, args);
    }
    if (args.renormalized) kRenormalize.variant().launch(call, whole_rows, args);
  }
}

// Returns the number of rows.
int64_t expect_values(Call& call, const Tensor& values, bool are_probs) {
  Dim rows{"rows"}, vocabulary{"vocabulary"};
  const char* name = are_probs ? "probs" : "logits";
  const Expectation checks = call.expect(name, values);
  (are_probs ? checks.of(DType::kFloat32) : checks.floating()).shape({rows, vocabulary}).dense_rows();
  require(vocabulary >= 1 && vocabulary <= kMaxVocabulary, name, " has ", values.size(1),
          " columns, expected 1 to 2^22");
  return rows;
}

const float* expect_floats(Call& call, const char* name, const MaybeTensor& setting, int64_t rows) {
  if (setting) call.expect(name, *setting).of(DType::kFloat32).shape({rows}).contiguous();
  return data_or_null<float>(setting);
}

// Returns whether they are int64.
bool expect_integers(Call& call, const char* name, const Tensor& tensor, int64_t rows) {
  call.expect(name, tensor).of({DType::kInt32, DType::kInt64}).shape({rows}).contiguous();
  return tensor.dtype == DType::kInt64;
}

void sample(Call& call, const Tensor& tokens, const Tensor& values, bool are_probs,
            const MaybeTensor& temperature, const Tensor& uniform, const MaybeTensor& top_k,
            const MaybeTensor& top_p, const MaybeTensor& min_p) {
  const int64_t rows = expect_values(call, values, are_probs);
  if (temperature) {
    const Expectation checks = call.expect("temperature", *temperature).of(DType::kFloat32);
    (temperature->rank() == 2 ? checks.shape({rows, 1}) : checks.shape({rows})).contiguous();
  }
  launch(call, values, are_probs,
         {.temperature = data_or_null<float>(temperature),
          .uniform = expect_floats(call, "uniform", uniform, rows),
          .top_k = data_or_null<void>(top_k),
          .top_p = expect_floats(call, "top_p", top_p, rows),
          .min_p = expect_floats(call, "min_p", min_p, rows),
          .top_p_value = 1,
          .top_k_is_i64 = top_k && expect_integers(call, "top_k", *top_k, rows),
          .tokens_are_i64 = expect_integers(call, "tokens", tokens, rows),
          .tokens = tokens.data});
}

void sample_from_logits(Call& call, const Tensor& tokens, const Tensor& logits,
                        const MaybeTensor& temperature, const Tensor& uniform, const MaybeTensor& top_k,
                        const MaybeTensor& top_p, const MaybeTensor& min_p) {
  sample(call, tokens, logits, false, temperature, uniform, top_k, top_p, min_p);
}

void sample_from_probs(Call& call, const Tensor& tokens, const Tensor& probs, const Tensor& uniform,
                       const MaybeTensor& top_k, const MaybeTensor& top_p, const MaybeTensor& min_p) {
  sample(call, tokens, probs, true, std::nullopt, uniform, top_k, top_p, min_p);
}

SamplingArgs expect_renormalized(Call& call, const Tensor& probs, const Tensor& out) {
  const int64_t rows = expect_values(call, probs, true);
  call.expect("renorm_probs", out).of(DType::kFloat32).shape({rows, probs.size(1)}).dense_rows();
  return {.top_p_value = 1, .renormalized = out.as<float>(), .renormalized_stride = out.stride(0)};
}

void top_k_renorm_probs(Call& call, const Tensor& probs, const Tensor& out, const MaybeTensor& top_k,
                        int64_t value) {
  SamplingArgs args = expect_renormalized(call, probs, out);
  args.top_k = data_or_null<void>(top_k);
  args.top_k_is_i64 = top_k && expect_integers(call, "top_k", *top_k, probs.size(0));
  args.top_k_value = std::clamp<int64_t>(value, 0, kMaxVocabulary);
  launch(call, probs, true, args);
}

void top_p_renorm_probs(Call& call, const Tensor& probs, const Tensor& out, const MaybeTensor& top_p,
                        double value) {
  SamplingArgs args = expect_renormalized(call, probs, out);
  args.top_p = expect_floats(call, "top_p", top_p, probs.size(0));
  args.top_p_value = static_cast<float>(value);
  launch(call, probs, true, args);
}

const Operator<sample_from_logits> kSampleFromLogits{
    "sample_from_logits(Tensor! tokens, Tensor logits, Tensor? temperature, Tensor uniform, Tensor? top_k, "
    "Tensor? top_p, Tensor? min_p) -> ()",
    {.library = "sglk"}};
const Operator<sample_from_probs> kSampleFromProbs{
    "sample_from_probs(Tensor! tokens, Tensor probs, Tensor uniform, Tensor? top_k, Tensor? top_p, "
    "Tensor? min_p) -> ()",
    {.library = "sglk"}};
const Operator<top_k_renorm_probs> kTopKRenormProbs{
    "top_k_renorm_probs(Tensor probs, Tensor! renorm_probs, Tensor? maybe_top_k_arr, int top_k_val) -> ()",
    {.in_place = {{"renorm_probs", "probs"}}, .wrapper_names = {{"maybe_top_k_arr", "top_k"}}}};
const Operator<top_p_renorm_probs> kTopPRenormProbs{
    "top_p_renorm_probs(Tensor probs, Tensor! renorm_probs, Tensor? maybe_top_p_arr, float top_p_val) -> ()",
    {.in_place = {{"renorm_probs", "probs"}}, .wrapper_names = {{"maybe_top_p_arr", "top_p"}}}};

}  // namespace
}  // namespace sglk
