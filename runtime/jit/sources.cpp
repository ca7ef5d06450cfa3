#include "runtime/jit/sources.h"

#include <algorithm>
#include <set>

#include "runtime/support/report.h"

namespace sglk {
namespace {

void collect_includes(std::string_view text, std::set<const SourceFile*>& found) {
  constexpr std::string_view kDirective = "#include \"";
  const auto sources = embedded_sources();
  for (size_t at = text.find(kDirective); at != std::string_view::npos; at = text.find(kDirective, at)) {
    at += kDirective.size();
    const std::string_view name = text.substr(at, text.find('"', at) - at);
    const auto file =
        std::ranges::find_if(sources, [&](const SourceFile& file) { return name == file.name; });
    if (file == sources.end()) fail("no kernel source is named ", name);
    if (found.insert(&*file).second) collect_includes(file->text, found);
  }
}

}  // namespace

std::vector<SourceFile> sources_included_by(std::string_view text) {
  std::set<const SourceFile*> found;
  collect_includes(text, found);
  std::vector<SourceFile> files(found.size());
  std::ranges::transform(found, files.begin(), [](const SourceFile* file) { return *file; });
  return files;
}

}  // namespace sglk
