#include "runtime/target/target.h"

#include "runtime/support/report.h"

namespace sglk {
namespace {

constexpr int kKiB = 1024;
constexpr int kCommonLdsBytes = 64 * kKiB;

bool only(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

std::string_view processor_of(std::string_view name) {
  constexpr std::string_view kStrict = "-strict";
  return name.ends_with(kStrict) ? name.substr(0, name.size() - kStrict.size()) : name;
}

// "gfx", a decimal major version, then a minor version and a stepping of one hexadecimal digit each.
bool is_amd_name(std::string_view name) {
  return name.starts_with("gfx") && (name.size() == 6 || name.size() == 7) &&
         only(name.substr(3, name.size() - 5), "0123456789") && only(name.substr(3), "0123456789abcdef");
}

bool is_nvidia_name(std::string_view name) {
  return name.starts_with("sm_") && name.size() >= 5 && only(name.substr(3), "0123456789");
}

// Other generations have instructions of other shapes, which count as none.
MatrixUnit amd_matrix_unit(std::string_view name) {
  if (name == "gfx90a" || name.starts_with("gfx94") || name.starts_with("gfx95")) return MatrixUnit::kMfma;
  if (name.starts_with("gfx110") || name.starts_with("gfx115")) return MatrixUnit::kWmmaGfx11;
  return name.starts_with("gfx120") ? MatrixUnit::kWmmaGfx12 : MatrixUnit::kNone;
}

Target amd_target(const std::string& name) {
  const bool radeon_style = processor_of(name).size() == 7;  // gfx10 and later
  int lds_bytes = kCommonLdsBytes;
  if (!radeon_style && name.starts_with("gfx95")) lds_bytes = 160 * kKiB;
  if (name.starts_with("gfx125")) lds_bytes = 320 * kKiB;
  return {.name = name,
          .vendor = Vendor::kAmd,
          .wave_size = radeon_style ? 32 : 64,
          .lds_bytes = lds_bytes,
          .topk_lds_bytes = topk_lds_budget(lds_bytes),
          .fp8 = name.starts_with("gfx94") ? Fp8Format::kFnuz : Fp8Format::kOcp,
          .matrix = amd_matrix_unit(name)};
}

// MI300's LDS rather than the card's own, so that what is gained here carries over.
Target nvidia_target(const std::string& name) {
  return {.name = name,
          .vendor = Vendor::kNvidia,
          .wave_size = 32,
          .lds_bytes = kCommonLdsBytes,
          .topk_lds_bytes = topk_lds_budget(kCommonLdsBytes),
          .fp8 = Fp8Format::kOcp,
          .matrix = MatrixUnit::kMma};
}

}  // namespace

int topk_lds_budget(int lds_bytes) {
  return lds_bytes >= 160 * kKiB ? 128 * kKiB : 48 * kKiB;
}

std::string_view Target::processor() const {
  return processor_of(name);
}

std::vector<std::string> Target::definitions() const {
  constexpr std::array kMatrixUnits{"NONE", "MFMA", "WMMA_GFX11", "WMMA_GFX12", "MMA"};
  return {concat("-DSGLK_WAVE_SIZE=", wave_size),
          concat("-DSGLK_MATRIX_", kMatrixUnits[static_cast<int>(matrix)]),
          concat("-DSGLK_FP8_FORMAT=", fp8 == Fp8Format::kFnuz ? "kFnuz" : "kOcp")};
}

bool is_target_name(std::string_view name) {
  return is_amd_name(processor_of(name)) || is_nvidia_name(name);
}

Target describe_target(std::string_view name) {
  const std::string bare = to_lower(trim(name.substr(0, name.find(':'))));
  if (is_amd_name(processor_of(bare))) return amd_target(bare);
  if (is_nvidia_name(bare)) return nvidia_target(bare);
  fail("'", name, "' is not a GPU architecture; expected one name such as ", join(kListedTargets, ", "));
}

}  // namespace sglk
