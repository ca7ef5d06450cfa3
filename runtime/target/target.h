#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "kernel_sources/platform/types.h"

namespace sglk {

enum class Vendor { kAmd, kNvidia };

// The instructions that multiply a 16 x 16 tile: CDNA's, RDNA 3's, RDNA 4's or NVIDIA's.
enum class MatrixUnit { kNone, kMfma, kWmmaGfx11, kWmmaGfx12, kMma };

// All that host and device code know of a GPU. It follows from the name alone, so that prewarming needs no
// GPU; what varies within one name, such as the CU count, belongs to `Device`.
struct Target {
  std::string name;  // "gfx942" or "sm_90", with no feature suffix: such code loads whatever the features
  Vendor vendor;
  int wave_size;
  int lds_bytes;
  int topk_lds_bytes;
  Fp8Format fp8;
  MatrixUnit matrix;

  // The name without "-strict", which early steppings add. The compiler takes that for a target of its own.
  std::string_view processor() const;

  // The part that device code reads, as compiler options.
  std::vector<std::string> definitions() const;
};

// How much of a workgroup's LDS top-k may use, static and dynamic together.
int topk_lds_budget(int lds_bytes);

// The targets that we test. Any other that the compiler knows takes its family's description.
constexpr std::array<std::string_view, 12> kListedTargets{"gfx90a",  "gfx942",  "gfx950",  "gfx1030",
                                                          "gfx1100", "gfx1101", "gfx1102", "gfx1150",
                                                          "gfx1151", "gfx1200", "gfx1201", "gfx1250"};

// Whether `describe_target` could give this as a name.
bool is_target_name(std::string_view name);

// Takes a `gcnArchName` or an NVIDIA "sm_" name, in any letter case. Fails on anything of another form.
Target describe_target(std::string_view name);

}  // namespace sglk
