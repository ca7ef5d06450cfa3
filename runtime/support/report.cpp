#include "runtime/support/report.h"

#include <atomic>
#include <cstdio>

#include "runtime/support/environment.h"

namespace sglk {
namespace {

// In one write, so that the lines of ranks sharing a log stay whole.
void print_line(std::string_view message) {
  std::fputs(concat("sglk: ", message, '\n').c_str(), stderr);
}

// A slip in a variable that only asks for more output must not fail a call.
bool is_logging() {
  try {
    return environment_flag("SGLK_LOG");
  } catch (const std::runtime_error& error) {
    static std::atomic_flag warned;
    if (!warned.test_and_set()) warn(concat(error.what(), "; taking it as 1"));
    return true;
  }
}

}  // namespace

void warn(std::string_view message) {
  print_line(concat("warning: ", message));
}

void log(std::string_view message) {
  if (is_logging()) print_line(message);
}

}  // namespace sglk
