// The kernels that multiply, and how a product's work is shared out among their waves and workgroups.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernel_sources/linear/linear_args.h"
#include "runtime/operator/axis.h"
#include "runtime/operator/call.h"

namespace sglk {

struct Method {
  enum Kind { kDot, kDirect, kStaged, kLibrary };

  std::string_view name;
  Kind kind;
  int rows;            // of a workgroup
  int tiles;           // likewise
  int resident_waves;  // on a CU; the kernel's registers are limited so that they fit
  bool sorts = true;   // of experts: otherwise each pair is multiplied by itself

  int most_waves() const { return kind == kStaged ? tiles / 2 : resident_waves; }
  int resident_blocks() const { return resident_waves / most_waves(); }
};

// With more, a direct product reads more bytes of inputs than of weights.
constexpr int64_t kMostDirectRows = 8;

Axis<WeightFormat> packed_formats();

constexpr bool takes_inputs(DType dtype, WeightFormat format) {
  return format != WeightFormat::kMxfp4 || dtype == DType::kBFloat16;
}

// Those that this GPU has for a format. Where it has none of a kind, the next simpler kind stands in.
class Methods {
 public:
  Methods(const Call& call, WeightFormat format);

  // The smallest whose workgroups take this many rows, or else the largest.
  Method direct(int64_t rows) const;
  Method staged(int64_t rows) const;

  Method widest(const Method& method) const;

  // Those that are worth timing against it.
  std::vector<Method> near(const Method& method, int64_t rows) const;

 private:
  std::optional<Method> fitting(Method::Kind kind, int64_t rows) const;

  MatrixUnit unit_;
  std::vector<Method> usable_;
};

struct Product {
  Method method;
  DType dtype;
  WeightFormat format;
  int64_t row_blocks;       // in the grid
  int64_t busy_row_blocks;  // an estimate, as the ids cannot be read here
  int doublings;
};

// How many waves, or in the staged kernel workgroups, share the chunks of a tile.
int64_t sharers_for(const Call& call, const Product& product, const Weight& weight, int64_t choices = 1);

void launch_product(Call& call, const Product& product, const ProductArgs& args);

}  // namespace sglk
