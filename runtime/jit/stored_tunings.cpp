#include "runtime/jit/stored_tunings.h"

#include <system_error>

#include "cache/checksum.h"
#include "runtime/jit/cache_layers.h"
#include "runtime/jit/recipe.h"
#include "runtime/jit/sources.h"
#include "runtime/support/report.h"

namespace sglk {
namespace {

std::string digest_of_all_sources() {
  uint64_t sum = 0;
  for (const SourceFile& file : embedded_sources()) sum = cache::checksum(file.text, sum);
  return cache::to_hex(sum);
}

}  // namespace

cache::Key tuning_key(std::string_view variant, const Target& target, std::string_view release,
                      std::string_view machine) {
  static const std::string sources = digest_of_all_sources();
  const Compiler& compiler = compiler_for(target.vendor);
  return {.label = label_for(variant, target.name),
          .text = concat("variant: ", variant, "\ntarget: ", target.name, "\ncompiler: ", compiler.identity(),
                         "\nenvironment: ", join(compiler.environment(), " "), "\nsources: ", sources,
                         "\nrelease: ", release, "\nmachine: ", machine, '\n')};
}

std::optional<std::string> find_tuning(const cache::Key& key) {
  for (const cache::Store& store : CacheLayers::from_environment().all()) {
    try {
      if (auto payload = store.get(key)) return payload;
    } catch (const cache::UnusableEntry& fault) {
      log(concat(store.path_of(key).string(), " is ", fault.what()));
    }
  }
  return std::nullopt;
}

bool store_tuning(const cache::Key& key, std::string_view payload) {
  const CacheLayers layers = CacheLayers::from_environment();
  try {
    if (layers.writable) layers.writable->put(key, payload);
    return layers.writable.has_value();
  } catch (const std::system_error& error) {
    log(error.what());
    return false;
  }
}

}  // namespace sglk
