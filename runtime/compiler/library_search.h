// Finding a GPU vendor's libraries: the same ones whether or not PyTorch has been imported.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/support/shared_library.h"

namespace sglk {

// Where the installed PyTorch gets its GPU libraries, best first. Only Python can know.
void set_torch_library_folders(std::vector<std::filesystem::path> folders);

struct RocmCompiler {
  SharedLibrary hiprtc;
  SharedLibrary comgr;
};

// SGLK_HIPRTC_LIBRARY, else the one beside the loaded HIP runtime, else PyTorch's, else the system's.
RocmCompiler find_rocm_compiler();

// SGLK_HIP_LIBRARY, else the copy that is loaded (a second one would crash the process), else as above.
SharedLibrary find_hip_runtime();

SharedLibrary find_nvrtc();

}  // namespace sglk
