//===- Python.cpp - Running modules of oslo_opt ---------------------------===//

#include "tools/support/Python.h"

#include "tools/support/Cache.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <fstream>
#include <unistd.h>

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

using Strings = std::vector<std::string>;

//===----------------------------------------------------------------------===//
// Finding Python
//===----------------------------------------------------------------------===//

/// As it was started: following the link would leave its virtual environment.
static fs::path getParentProgram() {
  std::string program;
  std::ifstream words("/proc/" + std::to_string(getppid()) + "/cmdline");
  std::getline(words, program, '\0');
  return program;
}

/// Those that `tools/dev` has set up.
static void addDevelopmentPythons(std::vector<fs::path> &pythons) {
  std::error_code code;
  size_t first = pythons.size();
  for (fs::directory_iterator entry(getCacheHome() / "oslo", code), end;
       entry != end; entry.increment(code))
    if (pathExists(entry->path() / "complete"))
      pythons.push_back(entry->path() / "bin" / "python");
  std::sort(pythons.begin() + static_cast<ptrdiff_t>(first), pythons.end());
}

/// In the order to try them.
static Strings listPythons() {
  if (std::string chosen = getEnvironment("OSLO_PYTHON"); !chosen.empty()) {
    ErrorOr<std::string> found = sys::findProgramByName(chosen);
    return {found ? *found : chosen};
  }
  std::vector<fs::path> pythons;
  fs::path parent = getParentProgram();
  if (parent.has_parent_path() &&
      parent.filename().string().starts_with("python"))
    pythons.push_back(parent);
  std::string folders = getEnvironment("PATH");
  for (StringRef folder : split(folders, ':')) {
    fs::path python = fs::path(folder.str()) / "python3";
    if (python.is_absolute())
      pythons.push_back(pathExists(python) ? python
                                           : python.parent_path() / "python");
  }
  addDevelopmentPythons(pythons);

  Strings usable;
  for (const fs::path &python : pythons)
    if (sys::fs::can_execute(python.string()) &&
        !is_contained(usable, python.string()))
      usable.push_back(python);
  return usable;
}

/// The build links it here.
fs::path oslo::getPackageFolder() {
  fs::path compiler = sys::fs::getMainExecutable("oslo", nullptr);
  return compiler.parent_path().parent_path() / "python";
}

//===----------------------------------------------------------------------===//
// Running it
//===----------------------------------------------------------------------===//

static Strings makeEnvironment() {
  std::string path = getPackageFolder();
  if (std::string more = getEnvironment("PYTHONPATH"); !more.empty())
    path += ":" + more;
  // Building some models would fetch a backbone's weights.
  Strings variables{"PYTHONPATH=" + path, "HF_HUB_OFFLINE=1"};
  for (char **entry = environ; *entry; ++entry)
    if (!is_contained({"PYTHONPATH", "HF_HUB_OFFLINE"},
                      StringRef(*entry).split('=').first))
      variables.emplace_back(*entry);
  return variables;
}

/// Gives the module's reply, or why there is none.
static Expected<json::Value>
askPython(const std::string &python, StringRef module, const fs::path &folder) {
  Strings environment = makeEnvironment();
  std::string log = folder / "log", problem;
  sys::fs::remove(log);
  // -P keeps the working folder, which may be the model's, off Python's path.
  int status = sys::ExecuteAndWait(
      python, {python, "-P", "-m", module, folder.string()},
      SmallVector<StringRef>(environment.begin(), environment.end()),
      {StringRef(), StringRef(log), StringRef(log)}, /*SecondsToWait=*/0,
      /*MemoryLimit=*/0, &problem);
  if (status == 0 && pathExists(folder / "reply.json")) {
    Expected<std::string> reply = readFile(folder / "reply.json");
    return reply ? json::parse(*reply) : reply.takeError();
  }
  if (problem.empty()) {
    std::string output = expectedToOptional(readFile(log)).value_or("");
    StringRef lines = StringRef(output).rtrim();
    problem = lines.empty() ? "no reply" : lines.substr(lines.rfind('\n') + 1);
  }
  return makeError("{0}: {1}", python, problem);
}

static Expected<json::Value> askAnyPython(const PythonModule &module,
                                          const fs::path &folder) {
  std::string firstFailure;
  for (const std::string &python : listPythons()) {
    Expected<json::Value> reply = askPython(python, module.name, folder);
    if (reply)
      return reply;
    std::string failure = toString(reply.takeError());
    firstFailure = firstFailure.empty() ? failure : firstFailure;
  }
  return makeError(
      "{0}, but no Python here can run it ({1}); with Python 3.11 or later, "
      "run 'pip install {2}{3}', and put that Python on PATH or in OSLO_PYTHON",
      module.purpose,
      firstFailure.empty() ? "there is none on PATH" : firstFailure,
      module.packages,
      pathExists(getPackageFolder() / "oslo_opt") ? "" : " ./tools/python");
}

Error oslo::runPython(
    const PythonModule &module, StringRef request,
    function_ref<Error(const json::Value &, const fs::path &)> use) {
  SmallString<128> unique;
  sys::fs::createUniquePath(getCacheEntry({}).parent_path().string() +
                                "/python-%%%%%%",
                            unique, /*MakeAbsolute=*/true);
  fs::path folder = unique.str().str();
  scope_exit removeFolder([&] { sys::fs::remove_directories(unique); });
  if (Error error = writeFile(folder / "request.json", request))
    return makeError("{0}; set OSLO_CACHE_DIR to another folder",
                     toString(std::move(error)));
  Expected<json::Value> reply = askAnyPython(module, folder);
  if (!reply)
    return reply.takeError();
  if (const json::Object *fields = reply->getAsObject())
    if (std::optional<StringRef> error = fields->getString("error"))
      return createStringError(*error);
  return use(*reply, folder);
}

//===----------------------------------------------------------------------===//
// The exporter's cache
//===----------------------------------------------------------------------===//

static fs::path getArchivePath(StringRef request, const Strings &sources) {
  Strings keys{request.str()};
  for (const std::string &source : sources)
    keys.push_back(describeFile(source));
  return getCacheEntry(keys) += ".pt2";
}

Expected<fs::path> oslo::runExporter(StringRef request) {
  Strings keys = listPythons();
  keys.push_back(getPackageFolder());
  keys.push_back(getEnvironment("PYTHONPATH"));
  // Which files tell the versions of the packages that these Pythons find.
  fs::path sourceList = getCacheEntry(keys) += ".sources";
  if (auto list = expectedToOptional(readFile(sourceList))) {
    auto lines = split(*list, '\n');
    fs::path archive = getArchivePath(request, {lines.begin(), lines.end()});
    if (pathExists(archive))
      return archive;
  }

  if (sys::Process::StandardErrIsDisplayed())
    errs() << "exporting the model with transformers, once\n";
  fs::path archive;
  auto keep = [&](const json::Value &reply, const fs::path &folder) -> Error {
    Strings sources;
    json::Path::Root root("reply");
    json::ObjectMapper fields(reply, root);
    if (!fields || !fields.map("sources", sources))
      return root.getError();
    archive = getArchivePath(request, sources);
    if (std::error_code code =
            sys::fs::rename((folder / "model.pt2").string(), archive.string()))
      return createFileError(archive.string(), code);
    return writeFile(sourceList, join(sources, "\n"));
  };
  if (Error error = runPython({"oslo_opt._folders",
                               "this model is read through transformers",
                               "torch transformers"},
                              request, keep))
    return error;
  return archive;
}
