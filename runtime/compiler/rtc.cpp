#include "runtime/compiler/rtc.h"

#include <memory>

#include "runtime/support/text.h"

namespace sglk {
namespace {

std::string fetch(void* program, int (*size_of)(void*, size_t*), int (*copy)(void*, char*)) {
  size_t size = 0;
  if (size_of(program, &size) != 0 || size == 0) return {};
  std::string bytes(size, '\0');
  return copy(program, bytes.data()) == 0 ? bytes : std::string();
}

}  // namespace

Compiler::Output RtcCompiler::run(const Program& program, const std::vector<const char*>& options) const {
  std::vector<const char*> names, texts;
  for (const SourceFile& header : program.headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  void* handle = nullptr;
  const int status = rtc_.create(&handle, program.text.c_str(), "sglk_program",
                                 static_cast<int>(names.size()), texts.data(), names.data());
  if (status != 0) return {.code = {}, .log = concat("creating the program failed with status ", status)};
  const std::unique_ptr<void*, int (*)(void**)> owner(&handle, rtc_.destroy);

  const bool compiled = rtc_.compile(handle, static_cast<int>(options.size()), options.data()) == 0;
  return {.code = compiled ? fetch(handle, rtc_.code_size, rtc_.code) : std::string(),
          .log = fetch(handle, rtc_.log_size, rtc_.log)};
}

}  // namespace sglk
