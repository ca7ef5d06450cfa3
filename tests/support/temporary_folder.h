// Test programs run side by side, once for each compiler, so none may write to a fixed path.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace sglk {

inline std::filesystem::path new_temporary_folder() {
  std::string name = std::filesystem::temp_directory_path() / "sglk-test-XXXXXX";
  return ::mkdtemp(name.data());
}

}  // namespace sglk
