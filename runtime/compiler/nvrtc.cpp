#include "runtime/compiler/nvrtc.h"

#include <algorithm>

#include "runtime/compiler/fingerprint.h"
#include "runtime/compiler/library_search.h"
#include "runtime/compiler/rtc.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

struct NvrtcApi {
  SharedLibrary library;

  SGLK_IMPORT(nvrtcCreateProgram, int(void**, const char*, const char*, int, const char**, const char**));
  SGLK_IMPORT(nvrtcCompileProgram, int(void*, int, const char* const*));
  SGLK_IMPORT(nvrtcGetProgramLogSize, int(void*, size_t*));
  SGLK_IMPORT(nvrtcGetProgramLog, int(void*, char*));
  SGLK_IMPORT(nvrtcGetCUBINSize, int(void*, size_t*));
  SGLK_IMPORT(nvrtcGetCUBIN, int(void*, char*));
  SGLK_IMPORT(nvrtcDestroyProgram, int(void**));
  SGLK_IMPORT(nvrtcGetNumSupportedArchs, int(int*));
  SGLK_IMPORT(nvrtcGetSupportedArchs, int(int*));
};

class Nvrtc final : public RtcCompiler {
 public:
  explicit Nvrtc(const NvrtcApi& api)
      : RtcCompiler({api.nvrtcCreateProgram, api.nvrtcCompileProgram, api.nvrtcGetProgramLogSize,
                     api.nvrtcGetProgramLog, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN,
                     api.nvrtcDestroyProgram}),
        library_(api.library.path()),
        identity_("nvrtc:" + fingerprint(api.library)) {
    int count = 0;
    api.nvrtcGetNumSupportedArchs(&count);
    capabilities_.resize(count);
    api.nvrtcGetSupportedArchs(capabilities_.data());
  }

  std::vector<std::filesystem::path> libraries() const override { return {library_}; }
  const std::string& identity() const override { return identity_; }
  std::vector<std::string> environment() const override { return {}; }

  bool knows(const Target& target) const override {
    return std::ranges::any_of(capabilities_,
                               [&](int number) { return target.name == concat("sm_", number); });
  }

  std::vector<std::string> options(const Target& target) const override {
    std::vector<std::string> options = target.definitions();
    options.insert(options.end(), {"--gpu-architecture=" + target.name, "--std=c++17",
                                   "--device-as-default-execution-space"});
    return options;
  }

 private:
  std::filesystem::path library_;
  std::string identity_;
  std::vector<int> capabilities_;
};

}  // namespace

std::unique_ptr<Compiler> open_nvrtc() {
  return std::make_unique<Nvrtc>(NvrtcApi{find_nvrtc()});
}

}  // namespace sglk
