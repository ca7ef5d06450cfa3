#include "runtime/compiler/compiler.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>

#include "runtime/compiler/limits.h"
#include "runtime/compiler/temporary_folder.h"
#include "runtime/support/environment.h"
#include "runtime/support/report.h"
#include "runtime/support/setup_lock.h"

namespace sglk {
namespace {

constexpr std::string_view kReportIt = "report this with the output of `sglk info`";

std::vector<std::string> settings_of(const std::vector<const char*>& variables) {
  std::vector<std::string> settings;
  for (const char* name : variables) {
    if (const auto value = environment_text(name)) settings.push_back(concat(name, "=", *value));
  }
  return settings;
}

// Oldest first, under the set-up lock.
std::deque<Compiler>& compilers_found(Vendor vendor) {
  // Never destroyed: another thread may be compiling while the process exits.
  static auto* const found =
      new std::map<std::pair<Vendor, std::optional<std::string>>, std::deque<Compiler>>;
  return (*found)[{vendor, environment_text("SGLK_HIPRTC_LIBRARY")}];
}

}  // namespace

std::vector<std::string> Compiler::options(const Target& target) const {
  std::vector<std::string> options = target.definitions();
  options.push_back(toolchain_.target_option + target.name);
  options.insert(options.end(), toolchain_.options.begin(), toolchain_.options.end());
  return options;
}

std::vector<std::string> Compiler::environment() const {
  return settings_of(toolchain_.variables);
}

bool Compiler::knows(const Target& target) const {
  const auto lock = lock_setup();
  try {
    if (!architectures_) idle_helpers_.push_back(start_helper());
  } catch (const HelperDied& death) {
    fail(libraries().front().string(), " could not be loaded: ", death.what(), ". ",
         blame_a_limit().value_or(
             concat("Repair that installation",
                    toolchain_.interface == "hiprtc" ? ", or set SGLK_HIPRTC_LIBRARY to another" : "")));
  } catch (const std::runtime_error& error) {
    fail(libraries().front().string(), " could not be loaded: ", error.what());
  }
  return std::ranges::count(*architectures_, target.name) > 0;
}

void Compiler::require(const Target& target) const {
  if (knows(target)) return;
  const std::string library = libraries().front();
  if (std::ranges::count(kListedTargets, target.processor()) > 0) {
    fail(library, " is too old for ", target.name,
         ". Install a newer ROCm, or set SGLK_HIPRTC_LIBRARY to a newer libhiprtc.so");
  }
  fail(library, " does not know the architecture ", target.name, ". Check the spelling (the tested ones are ",
       join(kListedTargets, ", "), "), or install a newer compiler");
}

std::string Compiler::compile(const Program& program, const Target& target) const {
  require(target);  // hiprtc crashes on a name that it does not know, or fails with an empty log
  const TemporaryFolder folder;
  std::string failure;
  try {
    std::vector<std::string> chosen = options(target);
    Output output = run(program, chosen, folder.path());
    const std::string& dispensable = toolchain_.dispensable_option;
    if (output.code.empty() && output.log.find(dispensable) != std::string::npos &&
        std::erase(chosen, dispensable) > 0) {
      // In a new folder, since the helper that failed may have removed the first as it left.
      output = run(program, chosen, TemporaryFolder().path());
    }
    if (!output.code.empty()) return std::move(output.code);
    const std::string advice =
        blame_a_limit().value_or(concat("Check any HIPRTC_* variables, or ", kReportIt));
    failure = output.log.empty() ? "it gave no reason. " + advice : concat(advice, ":\n", output.log);
  } catch (const HelperDied& death) {
    failure =
        concat(death.what(), ". ",
               blame_a_limit().value_or(concat("The next call tries again; if it fails too, ", kReportIt)));
  } catch (const std::runtime_error& error) {
    failure = error.what();
  }
  fail(libraries().front().string(), " could not compile ", program.name, " for ", target.name, ": ",
       folder.lack_of_space().value_or(failure));
}

// Variables that are not in the cache's key must not reach the compiler, apart from the dynamic linker's.
HelperSetup Compiler::helper_setup() const {
  HelperSetup setup{.arguments = {toolchain_.interface},
                    .environment = environment(),
                    .parent = ::getpid(),
                    .user = ::geteuid(),
                    .group = ::getegid()};
  setup.arguments.insert(setup.arguments.end(), libraries().begin(), libraries().end());
  std::ranges::move(settings_of({"LD_LIBRARY_PATH"}), std::back_inserter(setup.environment));
  setup.environment.push_back("LD_PRELOAD=" + join(preloads_needed_by(toolchain_), ":"));
  // The compilers' own caches have no checksums, and would write to the home folder.
  setup.environment.insert(setup.environment.end(), {"AMD_COMGR_CACHE=0", "CUDA_CACHE_DISABLE=1"});
  return setup;
}

Compiler::Helper Compiler::start_helper() const {
  auto helper = std::make_unique<HelperProcess>(helper_setup());
  std::vector<std::string> architectures = split(helper->receive(), '\n');
  const auto lock = lock_setup();
  architectures_ = std::move(architectures);
  return helper;
}

Compiler::Helper Compiler::take_idle_helper() const {
  const HelperSetup setup = helper_setup();
  const auto lock = lock_setup();
  std::erase_if(idle_helpers_,
                [&](const Helper& helper) { return helper->setup() != setup || !helper->is_connected(); });
  if (idle_helpers_.empty()) return nullptr;
  Helper helper = std::move(idle_helpers_.back());
  idle_helpers_.pop_back();
  return helper;
}

Compiler::Output Compiler::run(const Program& program, const std::vector<std::string>& options,
                               const std::string& folder) const {
  std::vector<std::string_view> names, texts;
  for (const SourceFile& header : program.headers) {
    names.emplace_back(header.name);
    texts.emplace_back(header.text);
  }
  const auto run_in = [&](Helper helper) {
    helper->start_timer();
    helper->send({folder, program.text});
    helper->send({options.begin(), options.end()});
    helper->send(names);
    helper->send(texts);
    Output output{.log = std::string(trim(helper->receive().c_str())), .code = helper->receive()};
    if (output.code.empty()) {
      output.log += helper->output();
    } else {  // only a helper that has never failed is trusted again
      const auto lock = lock_setup();
      idle_helpers_.push_back(std::move(helper));
    }
    return output;
  };

  if (Helper idle = take_idle_helper()) {
    try {
      return run_in(std::move(idle));
    } catch (const HelperDied&) {
      return run_in(start_helper());  // it may only have been idle for too long
    }
  }
  return run_in(start_helper());
}

const Compiler& first_compiler_for(Vendor vendor) {
  const auto lock = lock_setup();
  const std::deque<Compiler>& found = compilers_found(vendor);
  return found.empty() ? compiler_for(vendor) : found.front();
}

const Compiler& compiler_for(Vendor vendor) {
  const auto lock = lock_setup();
  std::deque<Compiler>& found = compilers_found(vendor);
  if (found.empty() || found.back().was_replaced())
    found.emplace_back(vendor == Vendor::kAmd ? hiprtc() : nvrtc());
  return found.back();
}

}  // namespace sglk
