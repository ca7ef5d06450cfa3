#include "runtime/support/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "runtime/support/report.h"

namespace sglk {

std::optional<std::string> environment_text(const char* name) {
  const char* value = std::getenv(name);
  const std::string_view text = trim(value ? value : "");
  if (text.empty()) return std::nullopt;
  return std::string(text);
}

bool environment_flag(const char* name) {
  const std::string text = environment_text(name).value_or("0");
  const std::string word = to_lower(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  fail(name, " is '", text, "', expected 1 or 0");
}

std::optional<std::filesystem::path> environment_path(const char* name) {
  const auto text = environment_text(name);
  if (!text) return std::nullopt;
  return expand_home(*text);
}

std::optional<std::filesystem::path> home_folder() {
  if (const auto home = environment_text("HOME")) return *home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &found);
  if (!found || *entry.pw_dir == '\0') return std::nullopt;
  return entry.pw_dir;
}

std::filesystem::path expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  auto home = home_folder();
  return home ? *home += path.substr(1) : path;
}

}  // namespace sglk
