#pragma once

#include <set>
#include <string>

namespace sglk {

// While one lives, its thread's operators check their arguments and choose their kernels, but launch none.
class Rehearsal {
 public:
  Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  ~Rehearsal();

  static Rehearsal* current();

  std::set<std::string> variants;

 private:
  Rehearsal* outer_;
};

}  // namespace sglk
