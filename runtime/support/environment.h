#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace sglk {

// A variable without its surrounding blanks. An empty one counts as unset.
std::optional<std::string> environment_text(const char* name);

// 1, true, yes or on; 0, false, no, off or unset; in any letter case. Anything else is an error.
bool environment_flag(const char* name);

// As `environment_text`, through `expand_home`.
std::optional<std::filesystem::path> environment_path(const char* name);

// HOME, else the passwd entry's folder. A container's arbitrary user may have neither.
std::optional<std::filesystem::path> home_folder();

// Replaces a leading "~/", which a Dockerfile's ENV and a Kubernetes manifest leave as typed.
std::filesystem::path expand_home(std::string_view path);

}  // namespace sglk
