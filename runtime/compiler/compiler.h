#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/compiler/process.h"
#include "runtime/compiler/toolchain.h"
#include "runtime/target/target.h"

namespace sglk {

struct SourceFile {
  const char* name;  // as an #include spells it
  const char* text;
};

struct Program {
  std::string name;
  std::string text;
  std::vector<SourceFile> headers;
};

// Turns text into a code object, in helper processes. Threads that compile together get one each. Only
// `knows`, `require` and `compile` start a process, so a cache hit needs none.
class Compiler {
 public:
  explicit Compiler(Toolchain toolchain) : toolchain_(std::move(toolchain)) {}
  Compiler(const Compiler&) = delete;

  const std::vector<std::filesystem::path>& libraries() const { return toolchain_.libraries; }
  const std::string& identity() const { return toolchain_.identity; }
  std::vector<std::string> options(const Target& target) const;

  // NAME=value for each variable that is set and changes the output.
  std::vector<std::string> environment() const;

  // Whether its files have changed since it was found. What it compiles is then not what `identity` names.
  bool was_replaced() const { return toolchain_.files.has_changed(); }

  bool knows(const Target& target) const;

  // Fails, saying what to do, unless it `knows` the target.
  void require(const Target& target) const;

  // Fails with the compiler's log, or with what happened to its process.
  std::string compile(const Program& program, const Target& target) const;

 private:
  using Helper = std::unique_ptr<HelperProcess>;

  struct Output {
    std::string log;
    std::string code;  // empty on failure
  };

  HelperSetup helper_setup() const;
  Helper start_helper() const;
  Helper take_idle_helper() const;
  Output run(const Program& program, const std::vector<std::string>& options,
             const std::string& folder) const;

  Toolchain toolchain_;

  // Under the set-up lock.
  mutable std::vector<Helper> idle_helpers_;
  mutable std::optional<std::vector<std::string>> architectures_;
};

// Found on first use, and again if SGLK_HIPRTC_LIBRARY or its files change. A failure is not remembered.
const Compiler& compiler_for(Vendor vendor);

// The one that this process found first, even if ROCm has been upgraded or removed since.
const Compiler& first_compiler_for(Vendor vendor);

}  // namespace sglk
