#include "runtime/compiler/limits.h"

#include <sys/resource.h>

#include <array>
#include <vector>

#include "runtime/support/text.h"

namespace sglk {
namespace {

constexpr rlim_t kKiB = 1024, kMiB = kKiB * kKiB;

struct Limit {
  int resource;
  rlim_t ample;  // a few times what a compile needs
  rlim_t unit;   // as `ulimit` prints it
  const char* description;
};

constexpr std::array<Limit, 5> kLimits{{
    {RLIMIT_AS, 2048 * kMiB, kKiB, "memory limit `ulimit -v "},
    {RLIMIT_DATA, 1024 * kMiB, kKiB, "memory limit `ulimit -d "},
    {RLIMIT_STACK, 2 * kMiB, kKiB, "stack limit `ulimit -s "},
    {RLIMIT_FSIZE, 16 * kMiB, kKiB, "file size limit `ulimit -f "},
    {RLIMIT_CPU, 60, 1, "CPU time limit `ulimit -t "},
}};

}  // namespace

std::optional<std::string> blame_a_limit() {
  std::vector<std::string> tight;
  for (const Limit& limit : kLimits) {
    rlimit current{};
    if (::getrlimit(limit.resource, &current) == 0 && current.rlim_cur < limit.ample)
      tight.push_back(concat(limit.description, current.rlim_cur / limit.unit, "`"));
  }
  if (tight.empty()) return std::nullopt;
  return concat("The likely cause is the ", join(tight, " or the "),
                ". Raise it, or prewarm the cache elsewhere");
}

}  // namespace sglk
