//===- RunFolder.cpp - The checkpoints in a run's folder ------------------===//

#include "runtime/checkpoint/RunFolder.h"

#include "runtime/checkpoint/Hold.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fcntl.h>
#include <fnmatch.h>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sys/file.h>
#include <sys/stat.h>
#include <thread>
#include <unistd.h>

namespace oslo::runtime {

namespace fs = std::filesystem;

static constexpr std::string_view kStepPrefix = "step-";
static constexpr const char *kBestLink = "best", *kModelStepFile = "model-step",
                            *kLockFile = ".lock", *kHeldFolder = ".frozen";

static std::string nameOf(int64_t step) {
  return concat(kStepPrefix, std::setfill('0'), std::setw(8), step);
}

static void removeAtOnce(const fs::path &folder, Hold hold = nullptr) {
  renameFile(folder, partialPath(folder));
  // NFS cannot remove a folder in which a file is open.
  hold.reset();
  fs::remove_all(partialPath(folder));
  noteProgress();
}

/// Empty if there is no such folder.
static std::vector<fs::path> list(const fs::path &folder) {
  std::error_code error;
  fs::directory_iterator entries(folder, error);
  if (error && error != std::errc::no_such_file_or_directory &&
      error != std::errc::not_a_directory)
    fail("cannot read ", folder, ": ", describeErrno(error.value()));
  return {begin(entries), end(entries)};
}

RunFolder::RunFolder(fs::path out)
    : out(std::move(out)), checkpoints(this->out / "checkpoints"),
      held(this->out / kHeldFolder) {}

std::vector<int64_t> RunFolder::listSteps() const {
  std::vector<int64_t> steps;
  for (const fs::path &path : list(checkpoints))
    if (std::string name = path.filename(); name.starts_with(kStepPrefix))
      if (auto step = parseNumber<int64_t>(name.substr(kStepPrefix.size()));
          step > 0 && nameOf(*step) == name)
        steps.push_back(*step);
  std::ranges::sort(steps, std::greater());
  return steps;
}

fs::path RunFolder::checkpointAt(int64_t step) const {
  return checkpoints / nameOf(step);
}

fs::path RunFolder::partialAt(int64_t step) const {
  return partialPath(checkpointAt(step));
}

void RunFolder::publish(int64_t step) const {
  // A resumed run goes on with the log, so that must reach this step.
  for (const fs::path &path : list(out))
    if (path.extension() == ".jsonl" && fs::is_regular_file(path))
      syncPath(path);
  syncPath(partialAt(step));
  renameFile(partialAt(step), checkpointAt(step));
  syncPath(checkpoints);
  syncPath(out);
}

void RunFolder::linkBest(int64_t step) const {
  fs::path link = checkpoints / kBestLink;
  std::error_code error;
  if (!fs::exists(checkpointAt(step), error)) {
    fs::remove(link, error);
    return;
  }
  if (fs::read_symlink(link, error) == nameOf(step))
    return;
  fs::remove(partialPath(link), error);
  fs::create_symlink(nameOf(step), partialPath(link), error);
  if (!error)
    fs::rename(partialPath(link), link, error);
  if (error)
    std::cerr << concat("warning: cannot link ", link, " to ", nameOf(step),
                        ", the best checkpoint: ", describeErrno(error.value()),
                        "\n");
}

void RunFolder::prune(int64_t count, int64_t bestStep) const {
  for (int64_t step : listSteps())
    if (count-- <= 0 && step != bestStep)
      // One that is being read goes at a later save.
      if (Hold hold = holdForDeleting(checkpointAt(step)))
        removeAtOnce(checkpointAt(step), std::move(hold));
}

fs::path RunFolder::setAside(int64_t step) const {
  fs::path aside = findFreeName(checkpointAt(step) += ".damaged");
  renameFile(checkpointAt(step), aside);
  return aside;
}

void RunFolder::removeLeftovers() const {
  for (const fs::path &folder : {out, checkpoints})
    for (const fs::path &path : list(folder))
      for (const char *pattern :
           {".step-*.partial", ".best.partial", kHeldFolder,
            ".*.safetensors.partial", "*.json.[0-9]*.partial"})
        if (::fnmatch(pattern, path.filename().c_str(), 0) == 0)
          fs::remove_all(path);
}

void RunFolder::removeCheckpoints() const {
  // From the oldest on, so that an interruption does not turn the run back.
  std::vector<int64_t> steps = listSteps();
  std::ranges::reverse(steps);
  for (int64_t step : steps)
    removeAtOnce(checkpointAt(step));
  std::error_code ignored;
  for (const char *name : {kBestLink, kModelStepFile})
    fs::remove(checkpoints / name, ignored);
}

void RunFolder::noteModelAt(int64_t step) const {
  writeFileAtomically(checkpoints / kModelStepFile, concat(step, "\n"));
}

static int64_t readModelStep(const fs::path &checkpoints) {
  int64_t step = 0;
  std::ifstream(checkpoints / kModelStepFile) >> step;
  return step;
}

void RunFolder::forgetModelAfter(int64_t step) const {
  if (readModelStep(checkpoints) > step)
    fs::remove(checkpoints / kModelStepFile);
}

std::optional<fs::path> RunFolder::findNewerThanModel() const {
  std::vector<int64_t> steps = listSteps();
  if (steps.empty() || steps.front() <= readModelStep(checkpoints))
    return std::nullopt;
  return checkpointAt(steps.front());
}

bool RunLock::tryToTake() {
  file.emplace(path, O_RDWR | O_CREAT);
  if (::flock(file->descriptor(), LOCK_EX | LOCK_NB) == 0) {
    // Its last holder may have removed the file since it was opened.
    struct stat opened{}, named{};
    return ::fstat(file->descriptor(), &opened) == 0 &&
           ::stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
  }
  int code = errno;
  if (code == EWOULDBLOCK || code == EINTR)
    return false;
  std::cerr << concat("warning: cannot lock ", path, ": ", describeErrno(code),
                      "; see to it that no other run writes to that folder\n");
  return true;
}

RunLock::~RunLock() { ::unlink(path.c_str()); }

RunLock::RunLock(const fs::path &out) : path(out / kLockFile) {
  // The ranks of a run that was just killed take a moment to end.
  using namespace std::chrono_literals;
  auto deadline = std::chrono::steady_clock::now() + 3s;
  while (!tryToTake()) {
    if (std::chrono::steady_clock::now() > deadline) {
      std::string holder;
      std::getline(std::ifstream(path), holder);
      fail(out, " is in use by another run (", holder,
           "); wait for it to end, or choose another --out");
    }
    std::this_thread::sleep_for(20ms);
  }
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  file->writeAt(0, concat("process ", ::getpid(), " on ", host.data(), "\n"));
}

fs::path findFreeName(const fs::path &stem) {
  for (int number = 1;; ++number)
    if (fs::path name = concat(stem.string(), "-", number); !fs::exists(name))
      return name;
}

bool liesBelow(const fs::path &path, const fs::path &folder) {
  std::error_code ignored;
  for (fs::path above = fs::canonical(path, ignored); above.has_relative_path();
       above = above.parent_path())
    if (fs::equivalent(above, folder, ignored))
      return true;
  return false;
}

} // namespace oslo::runtime
