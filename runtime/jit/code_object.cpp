#include "runtime/jit/code_object.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <system_error>
#include <utility>

#include "runtime/jit/miss.h"
#include "runtime/jit/recipe.h"
#include "runtime/jit/sources.h"
#include "runtime/support/environment.h"
#include "runtime/support/report.h"

namespace sglk {
namespace {

// Many times the longest compile, even on a busy machine.
constexpr std::chrono::seconds kLockTimeout{10};

// One variant for one target, on its way through the caches.
class Request {
 public:
  Request(const Variant& variant, const Target& target, const Compiler& compiler)
      : variant_(variant), target_(target), compiler_(compiler), key_(key_for(variant, target, compiler)) {}
  Request(const Variant& variant, const Target& target)
      : Request(variant, target, compiler_for(target.vendor)) {}

  std::optional<std::string> read(const cache::Store& store) {
    try {
      return store.get(key_);
    } catch (const cache::UnusableEntry& fault) {
      fault_ = concat(store.path_of(key_).string(), " is ", fault.what());
      return std::nullopt;
    }
  }

  std::optional<std::string> find_in(const cache::Store& store) {
    auto code = read(store);
    if (code) log(concat("loaded ", subject(), " from ", store.path_of(key_).string()));
    return code;
  }

  std::optional<std::string> find_in(const CacheLayers& layers) {
    for (const cache::Store& store : layers.all()) {
      if (auto code = find_in(store)) return code;
    }
    return std::nullopt;
  }

  std::string compile() {
    const auto start = std::chrono::steady_clock::now();
    std::string code = compiler_.compile(program_for(variant_), target_);
    const auto time =
        std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
    log(concat("compiled ", subject(), " in ", time.count(), " ms"));
    compiled_ = true;
    return code;
  }

  // Of the processes that miss together, one compiles and the others find its entry.
  template <class OnStoreFailure>
  std::string compile_into(const cache::Store& store, OnStoreFailure on_store_failure) {
    compiler_.require(target_);  // before anything is written
    const cache::WorkLock lock = store.lock(key_, kLockTimeout);
    if (auto code = find_in(store)) return std::move(*code);
    std::string code = compile();
    if (compiler_.was_replaced()) return code;  // either compiler may have made it, so no key fits
    try {
      store.put(key_, code);
      if (!fault_.empty()) log(concat("repaired ", subject(), ": ", fault_));
    } catch (const std::system_error& error) {
      on_store_failure(error.what());
    }
    return code;
  }

  [[noreturn]] void refuse_to_compile(const CacheLayers& layers) const {
    fail(subject(), " is not in the cache, and SGLK_NO_COMPILE is set: ", explain_miss(key_, layers),
         ". Run `sglk prewarm --arch ", target_.name, "` with this process's variables and compiler (",
         compiler_.libraries().front().string(), ")");
  }

  bool compiled() const { return compiled_; }

 private:
  std::string subject() const { return variant_.name + " for " + target_.name; }

  const Variant& variant_;
  const Target& target_;
  const Compiler& compiler_;
  cache::Key key_;
  std::string fault_;
  bool compiled_ = false;
};

void warn_of_no_cache(std::string_view cause) {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  warn(concat(cause, ". Kernels are kept in memory, so each process compiles them again. ",
              "Set SGLK_CACHE_DIR to a writable folder, or prewarm the cache"));
}

}  // namespace

std::string code_object_for(const Variant& variant, const Target& target) {
  const CacheLayers layers = CacheLayers::from_environment();
  // A server keeps using the cache that was prewarmed for it, whatever is installed under it later.
  if (const Compiler& first = first_compiler_for(target.vendor); first.was_replaced()) {
    if (auto code = Request(variant, target, first).find_in(layers)) return std::move(*code);
  }
  Request request(variant, target);
  if (auto code = request.find_in(layers)) return std::move(*code);
  if (environment_flag("SGLK_NO_COMPILE")) request.refuse_to_compile(layers);
  if (layers.writable) return request.compile_into(*layers.writable, warn_of_no_cache);
  warn_of_no_cache("there is no home folder to cache kernels in");
  return request.compile();
}

std::string compile_probe(const std::string& source, const Target& target) {
  const Program program{.name = "probe", .text = source, .headers = sources_included_by(source)};
  return compiler_for(target.vendor).compile(program, target);
}

bool is_cached(const Variant& variant, const Target& target, const CacheLayers& layers) {
  Request request(variant, target);
  return std::ranges::any_of(layers.all(),
                             [&](const cache::Store& store) { return request.read(store).has_value(); });
}

bool prewarm(const Variant& variant, const Target& target, const cache::Store& store) {
  Request request(variant, target);
  if (!request.find_in(store)) request.compile_into(store, [](std::string_view cause) { fail(cause); });
  return request.compiled();
}

}  // namespace sglk
