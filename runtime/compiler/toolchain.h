// What differs between the two compilers. Describing one reads its files, and loads none of them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/support/file_watch.h"

namespace sglk {

struct Toolchain {
  std::string interface;                         // "hiprtc" or "nvrtc"
  std::vector<std::filesystem::path> libraries;  // its own first, and each before those that it needs
  FileWatch files;                               // of `libraries`, from before `identity` was taken
  std::string identity;       // changes with those files' contents, and not with their paths
  std::string target_option;  // the target's name is appended
  std::vector<std::string> options;
  std::string dispensable_option;      // one of `options` that only saves time, and is dropped if refused
  std::vector<const char*> variables;  // those that change its output
};

// Of the libraries in LD_PRELOAD, those that stand in for one that the compiler links, such as a newer
// libstdc++. The rest, such as a profiler's, are meant for the server and can crash the compiler.
std::vector<std::string> preloads_needed_by(const Toolchain& toolchain);

Toolchain hiprtc();
Toolchain nvrtc();

}  // namespace sglk
