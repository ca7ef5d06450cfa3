// hiprtc's interface over three parts: CLANG's front end, LLVM_LIBRARY's optimizer and code generator, and
// LLD.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "tools/llvm_compilers/llvm_api.h"

namespace {

namespace fs = std::filesystem;

constexpr int kCompileError = 6;

// Its files are in TMPDIR, which the loader makes afresh for each compile.
struct Program {
  fs::path folder = fs::temp_directory_path();
  std::string log, code;
};

void write_file(const fs::path& path, const char* text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

bool run(Program& program, std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t index = 0; index < command.size(); ++index) arguments[index] = command[index].data();
  const fs::path log = program.folder / "log";
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     0600);
  pid_t child = 0;
  int status = -1;
  if (::posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0) {
    ::waitpid(child, &status, 0);
  }
  ::posix_spawn_file_actions_destroy(&actions);
  program.log += read_file(log);
  return status == 0;
}

// AMD's LLVM 22 is older than clang 22.1, and does not know this hint to the optimizer.
void drop_newer_attribute(const fs::path& ir) {
  constexpr std::string_view kAttribute = " nocreateundeforpoison";
  std::string text = read_file(ir);
  for (size_t at = 0; (at = text.find(kAttribute, at)) != std::string::npos;)
    text.erase(at, kAttribute.size());
  write_file(ir, text.c_str());
}

bool generate_code(Program& program, const std::string& processor) {
  constexpr int kAggressive = 3, kPositionIndependent = 2, kDefaultCodeModel = 0, kObjectFile = 1;
  drop_newer_attribute(program.folder / "ir");
  const LlvmApi& api = llvm();
  void *context = api.LLVMContextCreate(), *buffer = nullptr, *module = nullptr, *target = nullptr;
  char* error = nullptr;
  bool failed =
      api.LLVMCreateMemoryBufferWithContentsOfFile((program.folder / "ir").c_str(), &buffer, &error) ||
      api.LLVMParseIRInContext(context, buffer, &module, &error) ||
      api.LLVMGetTargetFromTriple(kTriple, &target, &error);
  if (!failed) {
    void* machine = api.LLVMCreateTargetMachine(target, kTriple, processor.c_str(), "", kAggressive,
                                                kPositionIndependent, kDefaultCodeModel);
    api.LLVMSetModuleDataLayout(module, api.LLVMCreateTargetDataLayout(machine));
    void* options = api.LLVMCreatePassBuilderOptions();
    api.LLVMPassBuilderOptionsSetSLPVectorization(options, 1);  // as clang has it at -O3
    failed = api.LLVMRunPasses(module, "default<O3>", machine, options) ||
             api.LLVMTargetMachineEmitToFile(machine, module, (program.folder / "object").c_str(),
                                             kObjectFile, &error);
  }
  if (error) program.log += error;
  api.LLVMContextDispose(context);
  return !failed;
}

int copy_out(const std::string& bytes, char* to) {
  bytes.copy(to, bytes.size());
  return 0;
}

}  // namespace

extern "C" {

int hiprtcCreateProgram(Program** program, const char* text, const char* /*name*/, int headers,
                        const char** texts, const char** names) {
  *program = new Program;
  write_file((*program)->folder / "source", text);
  for (int index = 0; index < headers; ++index) write_file((*program)->folder / names[index], texts[index]);
  return 0;
}

int hiprtcCompileProgram(Program* program, int count, const char* const* options) {
  constexpr std::string_view kTargetOption = "--offload-arch=";
  const fs::path& folder = program->folder;
  std::vector<std::string> front_end{CLANG,
                                     "-xhip",
                                     "--cuda-device-only",
                                     "-nogpulib",
                                     "-S",
                                     "-emit-llvm",
                                     "-Xclang",
                                     "-disable-llvm-passes",
                                     "-I",
                                     folder,
                                     folder / "source",
                                     "-o",
                                     folder / "ir"};
  std::string processor;
  for (const std::string_view option : std::vector(options, options + count)) {
    if (option.starts_with(kTargetOption)) processor = option.substr(kTargetOption.size());
    if (!option.starts_with("--hiprtc-")) front_end.emplace_back(option);
  }
  if (!run(*program, front_end) || !generate_code(*program, processor) ||
      !run(*program, {LLD, "-shared", "--no-undefined", folder / "object", "-o", folder / "code"})) {
    return kCompileError;
  }
  program->code = read_file(folder / "code");
  return 0;
}

int hiprtcGetProgramLogSize(const Program* program, size_t* size) {
  *size = program->log.size();
  return 0;
}

int hiprtcGetProgramLog(const Program* program, char* log) {
  return copy_out(program->log, log);
}

int hiprtcGetCodeSize(const Program* program, size_t* size) {
  *size = program->code.size();
  return 0;
}

int hiprtcGetCode(const Program* program, char* code) {
  return copy_out(program->code, code);
}

int hiprtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

}  // extern "C"
