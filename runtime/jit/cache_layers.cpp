#include "runtime/jit/cache_layers.h"

#include "runtime/support/environment.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

std::optional<std::filesystem::path> writable_folder() {
  if (auto chosen = environment_path("SGLK_CACHE_DIR")) return chosen;
  if (const auto xdg = environment_path("XDG_CACHE_HOME"); xdg && xdg->is_absolute()) return *xdg / "sglk";
  if (const auto home = home_folder(); home && home->is_absolute()) return *home / ".cache" / "sglk";
  return std::nullopt;
}

}  // namespace

std::vector<cache::Store> CacheLayers::all() const {
  std::vector<cache::Store> stores = read_only;
  if (writable) stores.push_back(*writable);
  return stores;
}

CacheLayers CacheLayers::from_environment() {
  CacheLayers layers;
  for (const std::string& folder : split(environment_text("SGLK_READONLY_CACHE_DIRS").value_or(""), ':')) {
    layers.read_only.emplace_back(expand_home(folder));
  }
  if (const auto folder = writable_folder()) layers.writable.emplace(*folder);
  return layers;
}

}  // namespace sglk
