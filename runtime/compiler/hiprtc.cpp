#include "runtime/compiler/hiprtc.h"

#include <cstdlib>
#include <map>
#include <set>

#include "runtime/compiler/fingerprint.h"
#include "runtime/compiler/hiprtc_api.h"
#include "runtime/compiler/library_search.h"
#include "runtime/compiler/rtc.h"
#include "runtime/support/setup_lock.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

RtcFunctions functions_of(const HiprtcApi& api) {
  return {api.hiprtcCreateProgram, api.hiprtcCompileProgram, api.hiprtcGetProgramLogSize,
          api.hiprtcGetProgramLog, api.hiprtcGetCodeSize,    api.hiprtcGetCode,
          api.hiprtcDestroyProgram};
}

std::set<std::string> known_isas(const ComgrApi& comgr) {
  std::set<std::string> isas;
  size_t count = 0;
  comgr.amd_comgr_get_isa_count(&count);
  for (size_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    if (comgr.amd_comgr_get_isa_name(index, &name) == 0) isas.insert(name);
  }
  return isas;
}

class Hiprtc final : public RtcCompiler {
 public:
  explicit Hiprtc(const RocmCompiler& rocm)
      : RtcCompiler(functions_of({rocm.hiprtc})), isas_(known_isas({rocm.comgr})) {
    // hiprtcVersion has said 9.0 for years, and LLVM can be upgraded on its own: only the files tell.
    identify("hiprtc", rocm.hiprtc);
    identify(" comgr", rocm.comgr);
    const auto llvm = rocm.comgr.provider_of("LLVMContextCreate");
    if (llvm && llvm->path() != rocm.comgr.path()) identify(" llvm", *llvm);
  }

  std::vector<std::filesystem::path> libraries() const override { return libraries_; }
  const std::string& identity() const override { return identity_; }
  bool knows(const Target& target) const override {
    return isas_.contains("amdgcn-amd-amdhsa--" + target.name);
  }

  std::vector<std::string> options(const Target& target) const override {
    std::vector<std::string> options = target.definitions();
    options.insert(options.end(), {
                                      "--offload-arch=" + target.name,
                                      "-O3",
                                      "-std=c++17",
                                      "-nogpuinc",
                                      "-nostdinc",
                                      "-fuse-cuid=none",          // the same bytes every time
                                      "-mcode-object-version=5",  // loads on every ROCm 6 and later
                                  });
    return options;
  }

  std::vector<std::string> environment() const override {
    std::vector<std::string> settings;
    for (const auto& [name, value] : variables()) {
      if (!value.empty()) settings.push_back(concat(name, "=", value));
    }
    return settings;
  }

 private:
  using Variables = std::map<std::string, std::string>;

  // hiprtc reads these on every compile, and keeps the last value of one that has since been unset.
  Variables variables() const {
    const auto lock = lock_setup();
    Variables values = last_compiled_with_;
    for (const char* name :
         {"HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND", "GPU_ENABLE_WGP_MODE"}) {
      if (const char* value = std::getenv(name)) values[name] = value;
    }
    return values;
  }

  // Parsing hiprtc's built-in header is nine tenths of a compile. The option that turns it off is marked for
  // removal, so an empty header of the same name takes its place instead.
  Output run(const Program& program, const std::vector<const char*>& options) const override {
    last_compiled_with_ = variables();
    Program bare = program;
    bare.headers.push_back({.name = "hiprtc_runtime.h", .text = "\n"});
    return RtcCompiler::run(bare, options);
  }

  void identify(std::string_view role, const SharedLibrary& library) {
    libraries_.push_back(library.path());
    identity_ += concat(role, ":", fingerprint(library));
  }

  std::set<std::string> isas_;
  std::vector<std::filesystem::path> libraries_;
  std::string identity_;
  mutable Variables last_compiled_with_;
};

}  // namespace

std::unique_ptr<Compiler> open_hiprtc() {
  return std::make_unique<Hiprtc>(find_rocm_compiler());
}

}  // namespace sglk
