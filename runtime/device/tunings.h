// What timing on this GPU has found better than an operator's rule. See docs/tuning.md.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace sglk {

// How often to double the rule's sharing of the work, or to halve it, in each of a call's main launches.
using Doublings = std::array<int, 2>;

struct Tuning {
  std::string method;
  Doublings doublings{};
};

// By problem, which is an operator's name and what its rule depends on.
class Tunings {
 public:
  void set(const std::string& problem, const std::optional<Tuning>& tuning) {
    const std::scoped_lock lock(mutex_);
    by_problem_.erase(problem);
    if (tuning) by_problem_.emplace(problem, *tuning);
  }

  // `describe` gives the problem. It costs a microsecond, so is not called while there is nothing to find.
  template <class Describe>
  std::optional<Tuning> find(Describe describe) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_problem_.empty() ? by_problem_.end() : by_problem_.find(describe());
    return found == by_problem_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Tuning> by_problem_;
};

}  // namespace sglk
