#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sglk {

// While one lives, its thread's operators check their arguments and choose their kernels, but launch none.
class Rehearsal {
 public:
  Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  ~Rehearsal();

  static Rehearsal* current();

  struct Launch {
    std::string variant;
    int64_t blocks;
    int threads;
  };
  std::vector<Launch> launches;

  // The methods that may serve each problem that can be tuned. The rule's comes first.
  std::map<std::string, std::vector<std::string>> problems;

 private:
  Rehearsal* outer_;
};

}  // namespace sglk
