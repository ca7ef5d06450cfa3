// Chooses among ways of doing the same work: by an operator's rule, unless timing has found better.
#pragma once

#include <algorithm>
#include <vector>

#include "runtime/operator/call.h"
#include "runtime/operator/rehearsal.h"

namespace sglk {

template <class Method>
struct Chosen {
  Method method;
  Doublings doublings{};
};

// A `Method` has a `name`. Any of `others` must give right values, with any doublings. `describe` gives the
// problem.
template <class Method, class Describe>
Chosen<Method> choose(Call& call, const Method& by_rule, const std::vector<Method>& others,
                      Describe describe) {
  if (Rehearsal* rehearsal = Rehearsal::current()) {
    std::vector<std::string>& names = rehearsal->problems[describe()] = {std::string(by_rule.name)};
    for (const Method& method : others) {
      if (method.name != by_rule.name) names.emplace_back(method.name);
    }
  }
  const std::optional<Tuning> tuning = call.device().tunings().find(describe);
  if (!tuning) return {by_rule};
  if (tuning->method == by_rule.name) return {by_rule, tuning->doublings};
  const auto found = std::ranges::find(others, tuning->method, &Method::name);
  return found == others.end() ? Chosen<Method>{by_rule} : Chosen<Method>{*found, tuning->doublings};
}

// `count`, doubled or halved, and then kept from 1 to `most`.
inline int64_t doubled(int64_t count, int doublings, int64_t most) {
  constexpr int kMostDoublings = 16;
  const int shift = std::min(std::abs(doublings), kMostDoublings);
  count = std::clamp<int64_t>(count, 1, most);
  return std::clamp<int64_t>(doublings < 0 ? count >> shift : count << shift, 1, most);
}

// The same for `room / users`. The room is doubled first, which loses less to rounding down.
inline int64_t doubled_share(int64_t room, int64_t users, int doublings, int64_t most) {
  const int64_t share = doubled(room, doublings, std::max(room, most * users)) / users;
  return std::max(std::min(share, most), doubled(room / users, doublings, most));
}

}  // namespace sglk
