#include "runtime/jit/catalogue.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/support/report.h"

namespace sglk {
namespace {

// Never destroyed: another thread may be launching while the process exits.
std::deque<Variant>& variants() {
  static auto* const list = new std::deque<Variant>;
  return *list;
}

}  // namespace

std::string Variant::symbol() const {
  std::string text = "sglk_" + name;
  std::ranges::replace(text, '.', '_');
  return text;
}

const std::deque<Variant>& catalogue() {
  return variants();
}

std::vector<const Variant*> catalogue_of(const Target& target) {
  std::vector<const Variant*> found;
  for (const Variant& variant : catalogue()) {
    if (variant.exists_on(target)) found.push_back(&variant);
  }
  return found;
}

const Variant& find_variant(std::string_view name) {
  const auto found = std::ranges::find(catalogue(), name, &Variant::name);
  if (found == catalogue().end()) fail("no kernel variant is named '", name, "'");
  return *found;
}

void expect_distinct_variant_names() {
  std::set<std::string> symbols;
  for (const Variant& variant : catalogue()) {
    require(symbols.insert(variant.symbol()).second, "two kernel variants are named ", variant.name);
  }
}

const Variant& add_to_catalogue(Variant variant) {
  variant.id = variants().size();
  return variants().emplace_back(std::move(variant));
}

}  // namespace sglk
