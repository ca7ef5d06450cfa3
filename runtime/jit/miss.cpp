#include "runtime/jit/miss.h"

#include <algorithm>
#include <set>
#include <system_error>
#include <vector>

#include "runtime/jit/recipe.h"
#include "runtime/jit/stored_tunings.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

using Clauses = std::vector<std::string>;

std::string or_none(const std::string& settings) {
  return settings.empty() ? "none" : settings;
}

Clauses differences(KeyFields stored, KeyFields wanted) {
  const auto differs = [&](const char* field) { return stored[field] != wanted[field]; };
  Clauses clauses;
  if (differs("compiler")) {
    clauses.push_back(concat("another compiler (", stored["compiler"], ", not ", wanted["compiler"], ")"));
  }
  if (differs("environment")) {
    clauses.push_back(concat("other compiler variables (", or_none(stored["environment"]), ", not ",
                             or_none(wanted["environment"]), ")"));
  }
  if (differs("sources")) clauses.emplace_back("the sources of another release");
  if (differs("options")) clauses.emplace_back("the options of another release");
  return clauses;
}

// How the most similar entry of the same variant and target differs; empty if there is none.
Clauses least_differences(const cache::Key& key, const std::vector<cache::StoredFile>& files) {
  Clauses least;
  for (const cache::StoredFile& file : files) {
    if (file.label != key.label) continue;
    try {
      const auto entry = cache::read_entry(file.path);
      const Clauses found = entry ? differences(fields_of(entry->key), fields_of(key.text)) : Clauses();
      if (!found.empty() && (least.empty() || found.size() < least.size())) least = found;
    } catch (const cache::UnusableEntry&) {
      continue;  // another key's damage does not explain this miss
    }
  }
  return least;
}

std::string target_of(const std::string& label) {
  return label.substr(0, label.find('.'));
}

std::string explain_absence(const cache::Key& key, const cache::Store& store) {
  std::vector<cache::StoredFile> files = store.files();
  std::erase_if(files, [](const cache::StoredFile& file) { return file.kind != cache::StoredFile::kEntry; });
  const std::string folder = store.folder();
  if (files.empty()) return folder + (std::filesystem::exists(folder) ? " is empty" : " does not exist");

  if (const Clauses clauses = least_differences(key, files); !clauses.empty()) {
    return concat(folder, " has it only from ", join(clauses, " and "));
  }
  std::set<std::string> targets;
  for (const cache::StoredFile& file : files) targets.insert(target_of(file.label));
  if (!targets.contains(target_of(key.label))) return concat(folder, " holds only ", join(targets, ", "));
  const bool is_outdated = std::ranges::any_of(files, [](const cache::StoredFile& file) {
    const std::string variant = file.label.substr(file.label.find('.') + 1);
    return !variant.starts_with(kTuningPrefix) &&
           std::ranges::count(catalogue(), variant, &Variant::name) == 0;
  });
  return folder + " has no entry for it" + (is_outdated ? ", and has kernels of another release" : "");
}

std::string explain_layer(const cache::Key& key, const cache::Store& store) {
  try {
    return store.get(key) ? store.folder().string() + " has only just gained it"
                          : explain_absence(key, store);
  } catch (const cache::UnusableEntry& fault) {
    return concat(store.path_of(key).string(), " is ", fault.what());
  } catch (const std::system_error& error) {
    return error.what();
  }
}

}  // namespace

std::string explain_miss(const cache::Key& key, const CacheLayers& layers) {
  Clauses clauses;
  for (const cache::Store& store : layers.all()) clauses.push_back(explain_layer(key, store));
  if (clauses.empty()) return "there is no home folder, and SGLK_CACHE_DIR is not set";
  return printable(join(clauses, "; "));
}

}  // namespace sglk
