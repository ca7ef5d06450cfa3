#pragma once

#include <string>

#include "cache/store.h"
#include "runtime/jit/cache_layers.h"

namespace sglk {

// Why no layer gave an entry for `key`, as one clause for each. It lists the folders, so it is slow.
std::string explain_miss(const cache::Key& key, const CacheLayers& layers);

}  // namespace sglk
