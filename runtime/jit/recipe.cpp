#include "runtime/jit/recipe.h"

#include "cache/checksum.h"
#include "runtime/jit/sources.h"
#include "runtime/support/text.h"

namespace sglk {
namespace {

std::string digest(const Program& program) {
  uint64_t sum = cache::checksum(program.text);
  for (const SourceFile& file : program.headers) {
    sum = cache::checksum(file.text, cache::checksum(file.name, sum));
  }
  return cache::to_hex(sum);
}

}  // namespace

Program program_for(const Variant& variant) {
  const std::string threads =
      variant.waves > 0 ? concat(variant.waves, " * SGLK_WAVE_SIZE") : concat(variant.threads);
  const std::string text = concat("#include \"", variant.file, "\"\nSGLK_KERNEL(", variant.symbol(), ", ",
                                  threads, ", ", variant.resident_blocks, ", ", variant.args_type, ", ",
                                  variant.args_bytes, ", ", variant.function, ")\n");
  return {.name = variant.name, .text = text, .headers = sources_included_by(text)};
}

std::string label_for(std::string_view variant, std::string_view target) {
  return concat(target, '.', variant);
}

cache::Key key_for(const Variant& variant, const Target& target, const Compiler& compiler) {
  std::string text;
  const auto add = [&](std::string_view field, std::string_view value) {
    text += concat(field, ": ", value, '\n');
  };
  add("variant", variant.name);
  add("target", target.name);
  add("compiler", compiler.identity());
  add("options", join(compiler.options(target), " "));
  add("environment", join(compiler.environment(), " "));
  add("sources", digest(program_for(variant)));
  return {.label = label_for(variant.name, target.name), .text = text};
}

KeyFields fields_of(std::string_view key_text) {
  KeyFields fields;
  for (const std::string& line : split(printable(key_text), '\n')) {
    if (const size_t colon = line.find(':'); colon != std::string::npos) {
      fields.emplace(line.substr(0, colon), trim(std::string_view(line).substr(colon + 1)));
    }
  }
  return fields;
}

}  // namespace sglk
