// The cache: what it holds, what it lacks, and filling it.
#include <pybind11/stl/filesystem.h>

#include "python/bindings/bindings.h"
#include "runtime/jit/code_object.h"
#include "runtime/jit/miss.h"
#include "runtime/jit/recipe.h"
#include "runtime/jit/stored_tunings.h"

namespace sglk {
namespace {

using Path = std::filesystem::path;

// That folder alone, or else those that a call would search.
CacheLayers layers_of(const std::optional<Path>& folder) {
  return folder ? CacheLayers{.writable = store_at(*folder)} : CacheLayers::from_environment();
}

cache::Key key_of(const std::string& variant, const std::string& target_name) {
  const Target target = describe_target(target_name);
  return key_for(find_variant(variant), target, compiler_for(target.vendor));
}

// The read-only ones, and the writable one.
auto cache_folders() {
  const CacheLayers layers = CacheLayers::from_environment();
  std::pair<std::vector<Path>, std::optional<Path>> folders;
  for (const cache::Store& store : layers.read_only) folders.first.push_back(store.folder());
  if (layers.writable) folders.second = layers.writable->folder();
  return folders;
}

// A name such as "backup_<entry>" has an entry's form, and so may a copy with a word added to its variant.
bool is_ours(const cache::StoredFile& file) {
  const size_t dot = file.label.find('.');
  if (dot == std::string::npos || !is_target_name(file.label.substr(0, dot))) return false;
  if (file.kind != cache::StoredFile::kEntry ||
      std::ranges::count(catalogue(), file.label.substr(dot + 1), &Variant::name) > 0)
    return true;
  try {
    const auto entry = cache::read_entry(file.path);
    KeyFields fields = entry ? fields_of(entry->key) : KeyFields();
    return !entry || label_for(fields["variant"], fields["target"]) == file.label;
  } catch (const cache::UnusableEntry&) {
    return true;  // of a variant that another release has
  }
}

// Each one's path and label, and whether it is an entry.
auto stored_files(const Path& folder) {
  std::vector<std::tuple<Path, std::string, bool>> files;
  for (const cache::StoredFile& file : store_at(folder).files()) {
    if (is_ours(file)) files.emplace_back(file.path, file.label, file.kind == cache::StoredFile::kEntry);
  }
  return files;
}

// Its key's fields and its payload. Intact bytes under another key's name count as damage, as in a call.
std::pair<KeyFields, py::bytes> read_entry(const Path& path) {
  const std::optional<cache::Entry> entry = cache::read_entry(path);
  if (!entry) throw cache::DamagedEntry("it has gone, or is a link to nothing");
  KeyFields fields = fields_of(entry->key);
  const cache::Key key{.label = label_for(fields["variant"], fields["target"]), .text = entry->key};
  if (store_at(path.parent_path()).path_of(key) != path) throw cache::DamagedEntry("it holds another key");
  return {fields, entry->payload};
}

void bind_tunings(py::module_& module) {
  module.attr("TUNING_PREFIX") = kTuningPrefix;
  py::class_<cache::Key>(module, "TuningKey")
      .def(py::init(&tuning_key), WithoutGil())
      .def("fields", [](const cache::Key& key) { return fields_of(key.text); })
      .def("find", [](const cache::Key& key) { return py::bytes(find_tuning(key).value_or("")); })
      .def("store", store_tuning, WithoutGil());
}

}  // namespace

void bind_cache(py::module_& module) {
  bind_tunings(module);
  py::register_exception<cache::DamagedEntry>(module, "DamagedEntry", PyExc_RuntimeError);
  py::register_exception<cache::UnreadableEntry>(module, "UnreadableEntry", PyExc_RuntimeError);
  module.def("distrust", [](const Path& path) { return store_at(path.parent_path()).distrust(path); });
  module.def("cache_folders", cache_folders);
  module.def("stored_files", stored_files, WithoutGil());
  module.def("read_entry", read_entry);
  module.def(
      "key_fields",
      [](const std::string& variant, const std::string& target) {
        return fields_of(key_of(variant, target).text);
      },
      WithoutGil());
  module.def(
      "is_cached",
      [](const std::string& variant, const std::string& target, const std::optional<Path>& folder) {
        return is_cached(find_variant(variant), describe_target(target), layers_of(folder));
      },
      WithoutGil());
  module.def(
      "explain_miss",
      [](const std::string& variant, const std::string& target, const std::optional<Path>& folder) {
        return explain_miss(key_of(variant, target), layers_of(folder));
      },
      WithoutGil());
  module.def(
      "prewarm",
      [](const std::string& variant, const std::string& target, const Path& folder) {
        return prewarm(find_variant(variant), describe_target(target), store_at(folder));
      },
      WithoutGil());
}

}  // namespace sglk
