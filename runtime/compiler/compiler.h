#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/target.h"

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

// Turns text into a code object.
class Compiler {
 public:
  virtual ~Compiler() = default;

  // The files that it runs from, its own library first.
  virtual std::vector<std::filesystem::path> libraries() const = 0;

  // Changes whenever those files' contents do, and not when they are moved.
  virtual const std::string& identity() const = 0;

  virtual std::vector<std::string> options(const Target& target) const = 0;

  // NAME=value for each variable that is set and changes the output.
  virtual std::vector<std::string> environment() const = 0;

  virtual bool knows(const Target& target) const = 0;

  // Fails, saying what to do, unless it `knows` the target.
  void require(const Target& target) const;

  // Fails with the compiler's log.
  std::string compile(const Program& program, const Target& target) const;

 protected:
  struct Output {
    std::string code;  // empty on failure
    std::string log;
  };

 private:
  virtual Output run(const Program& program, const std::vector<const char*>& options) const = 0;
};

// Loaded on first use. A failure is not remembered, so setting a variable and trying again works.
const Compiler& compiler_for(Vendor vendor);

}  // namespace sglk
