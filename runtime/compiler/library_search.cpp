#include "runtime/compiler/library_search.h"

#include <optional>
#include <utility>

#include "runtime/support/environment.h"
#include "runtime/support/report.h"
#include "runtime/support/setup_lock.h"

namespace sglk {
namespace {

using Path = std::filesystem::path;
using Folders = std::vector<Path>;

constexpr std::string_view kHip = "libamdhip64.so";
constexpr std::string_view kHiprtc = "libhiprtc.so";
constexpr std::string_view kComgr = "libamd_comgr.so";
constexpr std::string_view kNvrtc = "libnvrtc.so";

Folders torch_folders;

// The folders of the `loaded` libraries that are in the process, then PyTorch's, then `system`.
Folders search_path(std::initializer_list<std::string_view> loaded, const Folders& system) {
  Folders folders;
  for (const std::string_view stem : loaded) {
    if (const auto library = SharedLibrary::find_loaded(stem))
      folders.push_back(library->path().parent_path());
  }
  const auto lock = lock_setup();
  folders.insert(folders.end(), torch_folders.begin(), torch_folders.end());
  folders.insert(folders.end(), system.begin(), system.end());
  return folders;
}

Folders rocm_search_path() {
  Folders system{"/opt/rocm/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"};
  const auto linker_path = split(environment_text("LD_LIBRARY_PATH").value_or(""), ':');
  system.insert(system.begin(), linker_path.begin(), linker_path.end());
  if (const auto root = environment_path("ROCM_PATH")) system.insert(system.begin(), *root / "lib");
  return search_path({kHip, kHiprtc}, system);
}

std::optional<Path> first_in(const Folders& folders, std::string_view stem) {
  for (const Path& folder : folders) {
    if (const auto files = library_files(folder, stem); !files.empty()) return files.front();
  }
  return std::nullopt;
}

std::optional<Path> chosen_by(const char* variable) {
  const auto path = environment_path(variable);
  if (!path) return std::nullopt;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(*path, ignored)) {
    fail(variable, " is ", *path, ", which is not a file. Set it to the library's full path, or unset it");
  }
  return std::filesystem::absolute(*path);
}

Path locate_rocm_library(std::string_view stem, const char* variable) {
  if (const auto chosen = chosen_by(variable)) return *chosen;
  const Folders folders = rocm_search_path();
  if (const auto found = first_in(folders, stem)) return *found;
  fail(stem, " was not found in ", join(folders, ", "), ". Install ROCm or a ROCm build of PyTorch, or set ",
       variable, " to the library's path");
}

}  // namespace

void set_torch_library_folders(std::vector<std::filesystem::path> folders) {
  const auto lock = lock_setup();
  torch_folders = std::move(folders);
}

RocmCompiler find_rocm_compiler() {
  const Path hiprtc = locate_rocm_library(kHiprtc, "SGLK_HIPRTC_LIBRARY");
  const auto comgr =
      first_in({hiprtc.parent_path(), std::filesystem::canonical(hiprtc).parent_path()}, kComgr);
  if (!comgr) {
    fail(hiprtc.string(), " has no ", kComgr, " beside it, and cannot compile without. Install ROCm's comgr");
  }
  // comgr first: hiprtc asks for it by a soname that no file in torch/lib has, and crashes if that fails.
  const SharedLibrary loaded_comgr = SharedLibrary::open(*comgr).first_of_its_soname();
  return {.hiprtc = SharedLibrary::open(hiprtc), .comgr = loaded_comgr};
}

SharedLibrary find_hip_runtime() {
  if (!environment_text("SGLK_HIP_LIBRARY")) {
    if (const auto loaded = SharedLibrary::find_loaded(kHip)) return *loaded;
  }
  return SharedLibrary::open(locate_rocm_library(kHip, "SGLK_HIP_LIBRARY"));
}

SharedLibrary find_nvrtc() {
  const Path toolkit = environment_path("CUDA_HOME").value_or("/usr/local/cuda");
  const Folders folders = search_path({kNvrtc, "libcudart.so"}, {toolkit / "lib64"});
  const auto nvrtc = first_in(folders, kNvrtc);
  if (!nvrtc)
    fail(kNvrtc, " was not found in ", join(folders, ", "), ". Install the CUDA toolkit, or set CUDA_HOME");
  // NVRTC asks for this by name, and pip's folders are off the search path.
  if (const auto builtins = first_in({nvrtc->parent_path()}, "libnvrtc-builtins.so"))
    SharedLibrary::open(*builtins);
  return SharedLibrary::open(*nvrtc);
}

}  // namespace sglk
