// hiprtc's interface mirrors NVRTC's, so one sequence of calls drives both.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/compiler/compiler.h"

namespace sglk {

struct RtcFunctions {
  int (*create)(void**, const char*, const char*, int, const char**, const char**);
  int (*compile)(void*, int, const char* const*);
  int (*log_size)(void*, size_t*);
  int (*log)(void*, char*);
  int (*code_size)(void*, size_t*);
  int (*code)(void*, char*);
  int (*destroy)(void**);
};

class RtcCompiler : public Compiler {
 protected:
  explicit RtcCompiler(const RtcFunctions& functions) : rtc_(functions) {}

  Output run(const Program& program, const std::vector<const char*>& options) const override;

 private:
  RtcFunctions rtc_;
};

}  // namespace sglk
