#include "runtime/ops/linear/methods.h"

#include <array>
#include <bit>

#include "runtime/operator/choose.h"
#include "runtime/operator/kernel.h"

namespace sglk {
namespace {

// Of each kind, in order of rows.
constexpr auto kMethods = std::to_array<Method>({
    {"dot-1", Method::kDot, 1, 2, 16},
    {"dot-4", Method::kDot, 4, 2, 8},
    {"direct-8", Method::kDirect, 8, 2, 24},
    {"direct-8-wide", Method::kDirect, 8, 4, 16},
    {"direct-16", Method::kDirect, 16, 2, 16},
    {"staged-16", Method::kStaged, 16, 8, 16},
    {"staged-32", Method::kStaged, 32, 8, 8},
    {"staged-64", Method::kStaged, 64, 16, 8},
});

// The method of these sizes, as it is for this format, if there is a kernel for it.
std::optional<Method> find_method(MatrixUnit unit, WeightFormat format, Method::Kind kind, int rows,
                                  int tiles = 0) {
  const auto* found = std::ranges::find_if(kMethods, [&](const Method& each) {
    return each.kind == kind && each.rows == rows && (tiles == 0 || each.tiles == tiles);
  });
  if (found == kMethods.end()) return std::nullopt;
  Method method = *found;
  if (kind == Method::kDot) {
    const bool is_ever_first = unit == MatrixUnit::kWmmaGfx11 || unit == MatrixUnit::kNone;
    return rows > 1 || is_ever_first ? std::optional(method) : std::nullopt;
  }
  // No checkpoint has FP8 in groups of under 128.
  if (unit == MatrixUnit::kNone || format == WeightFormat::kFineFp8) return std::nullopt;
  // 16-bit weights have only the direct kernels of one pair of tiles.
  if (format == WeightFormat::kPlain && found->tiles > 2) return std::nullopt;
  if (rows < 16 && unit != MatrixUnit::kMma) return std::nullopt;  // only NVIDIA has a tile of 8 rows

  // These would spill.
  const bool has_registers = unit == MatrixUnit::kMfma || unit == MatrixUnit::kMma;
  if (rows == 64 && !(has_registers && is_int4(format))) return std::nullopt;
  if (kind == Method::kStaged && is_fp8(format)) method.resident_waves = std::min(method.resident_waves, 12);
  if (kind == Method::kDirect && format != WeightFormat::kInt4 && format != WeightFormat::kMxfp4)
    method.resident_waves = std::min(method.resident_waves, format == WeightFormat::kPlain ? 16 : 20);
  return method;
}

// Every method has the same sizes wherever it exists.
Method sizes_of(WeightFormat format, Method::Kind kind, int rows, int tiles = 0) {
  const MatrixUnit unit = kind == Method::kDot ? MatrixUnit::kNone : MatrixUnit::kMma;
  return find_method(unit, format, kind, rows, tiles).value_or(Method{});
}

template <Method::Kind kKind, class... Sizes>
bool exists(DType dtype, WeightFormat format, Sizes... sizes) {
  return takes_inputs(dtype, format) && sizes_of(format, kKind, sizes...).rows > 0;
}

template <Method::Kind kKind, class... Sizes>
bool exists_on(const Target& target, DType /*dtype*/, WeightFormat format, Sizes... sizes) {
  return find_method(target.matrix, format, kKind, sizes...).has_value();
}

template <Method::Kind kKind, class... Sizes>
int most_waves(DType /*dtype*/, WeightFormat format, Sizes... sizes) {
  return sizes_of(format, kKind, sizes...).most_waves();
}

Axis<WeightFormat> all_formats() {
  Axis<WeightFormat> axis = packed_formats();
  axis.push_back(choices<WeightFormat>({{WeightFormat::kPlain, "plain"}}).front());
  return axis;
}

constexpr int direct_lds_bytes(const Method& method, int64_t waves, int64_t rows) {
  return static_cast<int>(waves * rows * sums_pitch(method.tiles) * sizeof(float));
}

int direct_lds_limit(const Target& /*target*/) {
  int most = 0;
  for (const Method& each : kMethods) {
    if (each.kind != Method::kStaged)
      most = std::max(most, direct_lds_bytes(each, each.most_waves(), each.rows));
  }
  return most;
}

const Kernel<ProductArgs, DType, WeightFormat, int> kDot{{.file = "linear/direct.hip",
                                                          .function = "dot_product",
                                                          .waves = most_waves<Method::kDot, int>,
                                                          .exists = exists<Method::kDot, int>,
                                                          .exists_on = exists_on<Method::kDot, int>,
                                                          .dynamic_lds_limit = direct_lds_limit},
                                                         half_types(),
                                                         all_formats(),
                                                         numbers("rows", {1, 4})};

const Kernel<ProductArgs, DType, WeightFormat, int, int> kDirect{
    {.file = "linear/direct.hip",
     .function = "matrix_product",
     .waves = most_waves<Method::kDirect, int, int>,
     .exists = exists<Method::kDirect, int, int>,
     .exists_on = exists_on<Method::kDirect, int, int>,
     .dynamic_lds_limit = direct_lds_limit},
    half_types(),
    all_formats(),
    numbers("rows", {8, 16}),
    numbers("tiles", {2, 4})};

const Kernel<ProductArgs, DType, WeightFormat, int, int> kStaged{
    {.file = "linear/staged.hip",
     .function = "staged_product",
     .waves = most_waves<Method::kStaged, int, int>,
     .resident_blocks =
         [](DType, WeightFormat format, int rows, int tiles) {
           return sizes_of(format, Method::kStaged, rows, tiles).resident_blocks();
         },
     .exists = exists<Method::kStaged, int, int>,
     .exists_on = exists_on<Method::kStaged, int, int>},
    half_types(),
    packed_formats(),
    numbers("rows", {16, 32, 64}),
    numbers("tiles", {8, 16})};

// Up to here RDNA 3's dot products cost less than its matrix instruction. Counted.
constexpr int kMostDotRows = 4;

}  // namespace

Axis<WeightFormat> packed_formats() {
  return choices<WeightFormat>({{WeightFormat::kInt4, "int4"},
                                {WeightFormat::kFineInt4, "fine_int4"},
                                {WeightFormat::kFineSymmetric, "fine_symmetric"},
                                {WeightFormat::kMxfp4, "mxfp4"},
                                {WeightFormat::kFp8, "fp8"},
                                {WeightFormat::kFineFp8, "fine_fp8"}});
}

Methods::Methods(const Call& call, WeightFormat format) : unit_(call.target().matrix) {
  for (const Method& each : kMethods) {
    if (each.kind != Method::kDot && !call.device().trusts_matrix_unit()) continue;
    if (const auto method = find_method(unit_, format, each.kind, each.rows, each.tiles))
      usable_.push_back(*method);
  }
}

std::optional<Method> Methods::fitting(Method::Kind kind, int64_t rows) const {
  std::optional<Method> found;
  for (const Method& each : usable_) {
    if (each.kind == kind && (!found || (found->rows < rows && found->rows < each.rows))) found = each;
  }
  return found;
}

Method Methods::direct(int64_t rows) const {
  const std::optional<Method> matrix = fitting(Method::kDirect, rows);
  const bool prefers_dots = unit_ == MatrixUnit::kWmmaGfx11 && rows <= kMostDotRows;
  return matrix && !prefers_dots ? *matrix : fitting(Method::kDot, rows).value_or(Method{});
}

Method Methods::staged(int64_t rows) const {
  return fitting(Method::kStaged, rows).value_or(direct(rows));
}

Method Methods::widest(const Method& method) const {
  const auto wider = std::ranges::find_if(usable_, [&](const Method& each) {
    return each.kind == method.kind && each.rows == method.rows && each.tiles > method.tiles;
  });
  return wider == usable_.end() ? method : *wider;
}

std::vector<Method> Methods::near(const Method& method, int64_t rows) const {
  std::vector<Method> found;
  std::ranges::copy_if(usable_, std::back_inserter(found), [&](const Method& each) {
    return 4 * each.rows >= std::min<int64_t>(rows, method.rows) &&
           each.rows <= 2 * std::max<int64_t>(rows, method.rows);
  });
  return found;
}

int64_t sharers_for(const Call& call, const Product& product, const Weight& weight, int64_t choices) {
  constexpr int64_t kMostParts = 32, kLeastWaveChunks = 5, kRoundWaves = 4;
  const Method& method = product.method;
  const int64_t blocks = ceil_div(weight.tile_pairs(), method.tiles / 2) * product.busy_row_blocks;
  const int64_t chunks = weight.chunks(), units = call.device().compute_units();
  int64_t sharers = 0;
  if (method.kind == Method::kStaged) {
    sharers = doubled_share(method.resident_blocks() * units, blocks, product.doublings,
                            std::min(chunks, kMostParts));
  } else {
    // As many as are resident at once. If that is only one, rounds of short workgroups end more evenly.
    const int64_t most = method.most_waves() / choices, at_once = most / ceil_div(blocks, units);
    const int64_t in_rounds = std::bit_floor<uint64_t>(std::min(chunks / kLeastWaveChunks, kRoundWaves));
    sharers = doubled(at_once > 1 ? at_once : in_rounds, product.doublings, std::min(chunks, most));
  }
  return ceil_div(chunks, ceil_div(chunks, sharers));  // the fewest that finish as soon
}

void launch_product(Call& call, const Product& product, const ProductArgs& args) {
  const Method& method = product.method;
  const bool is_dense = args.routing == Routing::kDense;
  const int64_t column_blocks = ceil_div(args.weight.tile_pairs(), method.tiles / 2);
  LaunchShape shape{.blocks = column_blocks * (is_dense ? product.row_blocks : 1),
                    .blocks_y = is_dense ? 1 : product.row_blocks};
  if (method.kind == Method::kStaged) {
    shape.blocks_y *= args.sharers.value();
    return kStaged.variant(product.dtype, product.format, method.rows, method.tiles)
        .launch(call, shape, args);
  }
  const int waves = static_cast<int>(args.sharers.value() * args.choices);
  shape.threads = waves * call.target().wave_size;
  shape.lds_bytes = direct_lds_bytes(method, waves, args.block_rows);
  const auto kernel = method.kind == Method::kDot
                          ? kDot.variant(product.dtype, product.format, method.rows)
                          : kDirect.variant(product.dtype, product.format, method.rows, method.tiles);
  kernel.launch(call, shape, args);
}

}  // namespace sglk
