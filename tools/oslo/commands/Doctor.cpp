//===- Doctor.cpp - `oslo doctor` -----------------------------------------===//

#include "passes/codegen/Ptx.h"
#include "passes/emit/Emit.h"
#include "runtime/Error.h"
#include "runtime/support/Needs.h"
#include "tools/oslo/Bundle.h"
#include "tools/oslo/Command.h"
#include "tools/support/Cache.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "tools/support/Python.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace oslo;
using runtime::Need;
namespace fs = std::filesystem;

namespace {
struct DoctorCommand : Command {
  DoctorCommand();
  Error run() override;
};
} // namespace

DoctorCommand::DoctorCommand() {
  name = "doctor";
  summary = "Say what this machine has for Oslo, and how to get the rest";
  examples = {"oslo doctor"};
  preface = "What is absent rules out only some uses. The status is 1 if "
            "something is\n"
            "MISSING. A planned binary has a doctor too, for the nodes that "
            "run it.\n";
}

static std::string orThrow(Expected<std::string> found) {
  if (!found)
    throw runtime::Error(toString(found.takeError()));
  return *found;
}

static bool print(ArrayRef<Need> needs) {
  std::ostringstream lines;
  bool isComplete = runtime::printNeeds(needs, lines);
  outs() << lines.str();
  return isComplete;
}

static Expected<std::string> tryCache() {
  fs::path probe = getCacheEntry({"doctor"});
  if (Error error = writeFile(probe, ""))
    return makeError("{0}; set OSLO_CACHE_DIR to another folder",
                     toString(std::move(error)));
  sys::fs::remove(probe.string());
  return probe.parent_path().string();
}

static bool printRuntime(program::Target target, const char *remedy) {
  fs::path path = getRuntimePath(target);
  std::string lines;
  auto ask = [&] {
    if (!pathExists(path))
      throw runtime::Error("there is no " + path.string() + "; " + remedy);
    lines = orThrow(askDoctor(path));
    return path.string();
  };
  bool isComplete = print(
      Need{"runtime", ask, /*isRequired=*/target == program::Target::Cpu});
  outs() << lines;
  return isComplete;
}

static void printPython() {
  std::vector<Need> packages;
  auto ask = [&](StringRef request) -> Expected<std::string> {
    std::string python;
    auto read = [&](const json::Value &reply, const fs::path &) -> Error {
      std::vector<std::map<std::string, std::string>> rows;
      json::Path::Root root("reply");
      json::ObjectMapper fields(reply, root);
      if (!fields || !fields.map("python", python) ||
          !fields.map("packages", rows))
        return root.getError();
      for (auto &row : rows)
        packages.push_back(
            {row["name"], [version = row["version"], remedy = row["remedy"]] {
               return version.empty() ? throw runtime::Error(remedy) : version;
             }});
      return Error::success();
    };
    if (Error error = runPython({"oslo_opt._doctor",
                                 "text, and all models but the built-in "
                                 "families, are read through Python",
                                 "numpy safetensors torch transformers"},
                                request, read))
      return error;
    return python;
  };
  // The exporter passes over those that lack PyTorch.
  print(Need{"Python", [&] {
               if (auto found = expectedToOptional(ask(R"(["torch"])")))
                 return *found;
               return orThrow(ask("[]"));
             }});
  print(packages);
}

Error DoctorCommand::run() {
  outs() << "To plan and build\n";
  bool isComplete = print(
      {Need{"cache", [] { return orThrow(tryCache()); }, /*isRequired=*/true},
       Need{"CUDA toolkit", [] { return orThrow(findPtxas()); }}});
  outs() << "\nTo read models and text\n";
  printPython();
  outs() << "\nTo train on CPU ranks\n";
  isComplete &= printRuntime(program::Target::Cpu, "install Oslo again");
  outs() << "\nTo train on GPUs\n";
  printRuntime(program::Target::Cuda,
               "build Oslo where the CUDA toolkit and NCCL are installed");
  return isComplete
             ? Error::success()
             : makeError("something that Oslo needs is MISSING; see above");
}

std::unique_ptr<Command> oslo::makeDoctorCommand() {
  return std::make_unique<DoctorCommand>();
}
