// A device function template and the axes along which it is specialized. Defining one at namespace scope puts
// all its variants in the catalogue.
#pragma once

#include <concepts>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/jit/catalogue.h"
#include "runtime/operator/axis.h"
#include "runtime/operator/call.h"

namespace sglk {

// A constant, or a function of the axes' values.
template <class Result, class... Values>
class PerVariant {
 public:
  PerVariant(Result constant) : constant_(constant) {}
  template <std::convertible_to<Result (*)(Values...)> Rule>
  PerVariant(Rule rule) : rule_(rule) {}

  Result operator()(Values... values) const { return rule_ ? rule_(values...) : constant_; }

 private:
  Result constant_{};
  Result (*rule_)(Values...) = nullptr;
};

// One variant, which takes exactly `Args`.
template <class Args>
class Launcher {
 public:
  static_assert(std::is_trivially_copyable_v<Args>);

  explicit Launcher(const Variant& variant) : variant_(variant) {}

  // Compiles and loads it now, for operators whose first launch must not be late.
  void load(Device& device) const { device.function(variant_); }

  void launch(Call& call, const LaunchShape& shape, const Args& args) const {
    call.launch(variant_, shape, &args);
  }

 private:
  const Variant& variant_;
};

template <class Args, class... Values>
class Kernel {
 public:
  struct Description {
    const char* file;      // under kernel_sources/
    const char* function;  // a `void(const Args&)` in namespace sglk, with one template parameter per axis
    PerVariant<int, Values...> threads = 0;
    PerVariant<int, Values...> waves = 0;            // in place of `threads`
    PerVariant<int, Values...> resident_blocks = 1;  // limits the registers so that this many fit on a CU
    PerVariant<bool, Values...> exists = true;       // leaves out combinations that no call chooses
    bool (*exists_on)(const Target&, Values...) = [](const Target&, Values...) { return true; };
    LdsLimit dynamic_lds_limit = [](const Target&) { return 0; };
    PerVariant<const char*, Values...> family = "";  // by default, the folder of `file`
  };

  explicit Kernel(const Description& description, const Axis<Values>&... axes)
      : function_(description.function) {
    expand(description, std::tie(axes...));
  }

  Launcher<Args> variant(Values... values) const {
    for (const auto& [choice, variant] : variants_) {
      if (choice == std::tuple(values...)) return Launcher<Args>(*variant);
    }
    throw std::logic_error(
        concat("the catalogue has no such variant of ", function_, "; please report this"));
  }

 private:
  template <class Axes, class... Chosen>
  void expand(const Description& description, const Axes& axes, const Chosen&... chosen) {
    if constexpr (sizeof...(Chosen) < sizeof...(Values)) {
      for (const auto& next : std::get<sizeof...(Chosen)>(axes)) expand(description, axes, chosen..., next);
    } else if (description.exists(chosen.value...)) {
      std::string name = function_, parameters;
      ((name += chosen.label.empty() ? "" : "." + chosen.label), ...);
      ((parameters += (parameters.empty() ? "<" : ", ") + chosen.code), ...);
      const std::string_view file = description.file, family = description.family(chosen.value...);
      const Variant& added = add_to_catalogue({
          .family = std::string(family.empty() ? file.substr(0, file.find('/')) : family),
          .name = name,
          .file = std::string("kernel_sources/") + description.file,
          .function = std::string("sglk::") + function_ + parameters + (parameters.empty() ? "" : ">"),
          .args_type = type_name<Args>(),
          .args_bytes = sizeof(Args),
          .threads = description.threads(chosen.value...),
          .waves = description.waves(chosen.value...),
          .resident_blocks = description.resident_blocks(chosen.value...),
          .dynamic_lds_limit = description.dynamic_lds_limit,
          .exists_on = [rule = description.exists_on,
                        ... values = chosen.value](const Target& target) { return rule(target, values...); },
      });
      variants_.emplace_back(std::tuple(chosen.value...), &added);
    }
  }

  const char* function_;
  // Never destroyed: another thread may be launching while the process exits.
  std::vector<std::pair<std::tuple<Values...>, const Variant*>>& variants_ =
      *new std::vector<std::pair<std::tuple<Values...>, const Variant*>>;
};

}  // namespace sglk
