#include "runtime/compiler/compiler.h"

#include <algorithm>

#include "runtime/compiler/hiprtc.h"
#include "runtime/compiler/nvrtc.h"
#include "runtime/support/report.h"
#include "runtime/support/setup_lock.h"

namespace sglk {

void Compiler::require(const Target& target) const {
  if (knows(target)) return;
  const std::string library = libraries().front();
  if (std::ranges::count(kListedTargets, target.name) > 0) {
    fail(library, " is too old for ", target.name,
         ". Install a newer ROCm, or set SGLK_HIPRTC_LIBRARY to a newer libhiprtc.so");
  }
  fail(library, " does not know the architecture ", target.name, ". Check the spelling (the tested ones are ",
       join(kListedTargets, ", "), "), or install a newer compiler");
}

std::string Compiler::compile(const Program& program, const Target& target) const {
  require(target);  // hiprtc 6.3 crashes on a name that it does not know
  const std::vector<std::string> texts = options(target);
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);

  const auto lock = lock_setup();
  Output output = run(program, pointers);
  if (!output.code.empty()) return std::move(output.code);

  const std::string_view log = trim(output.log.c_str());
  const std::string failure =
      concat(libraries().front().string(), " could not compile ", program.name, " for ", target.name);
  if (log.empty()) {
    fail(failure,
         " and gave no reason. It needs a writable temporary folder: check TMPDIR, or prewarm the cache");
  }
  fail(failure, ". Check any HIPRTC_* and HIP_* variables, or report this with the output of `sglk info`:\n",
       log);
}

const Compiler& compiler_for(Vendor vendor) {
  // Never destroyed: another thread may be compiling while the process exits.
  static const Compiler* amd = nullptr;
  static const Compiler* nvidia = nullptr;
  const auto lock = lock_setup();
  const Compiler*& compiler = vendor == Vendor::kAmd ? amd : nvidia;
  if (!compiler) compiler = (vendor == Vendor::kAmd ? open_hiprtc() : open_nvrtc()).release();
  return *compiler;
}

}  // namespace sglk
