#include "runtime/support/report.h"

#include <cstdio>

#include "runtime/support/environment.h"

namespace sglk {
namespace {

// In one write, so that the lines of ranks sharing a log stay whole.
void print_line(std::string_view message) {
  std::fputs(concat("sglk: ", message, '\n').c_str(), stderr);
}

}  // namespace

void warn(std::string_view message) {
  print_line(concat("warning: ", message));
}

void log(std::string_view message) {
  if (environment_flag("SGLK_LOG")) print_line(message);
}

}  // namespace sglk
