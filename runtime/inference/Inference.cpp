//===- Inference.cpp - What evaluate and predict share --------------------===//

#include "runtime/inference/Inference.h"

#include "runtime/program/EntryPoints.h"
#include "runtime/state/Sources.h"
#include "runtime/support/Text.h"
#include "runtime/train/Announcements.h"

#include <cerrno>
#include <iostream>
#include <unistd.h>

namespace oslo::runtime {

namespace fs = std::filesystem;
using namespace program;

static fs::path parentOf(const fs::path &file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

Task startTask(Program &program, const InferenceOptions &options,
               EntryPoint entry) {
  keepEntryPoints(program, {entry});
  Task task;
  task.launch = options.launch;
  task.words = options.words;
  task.folder = parentOf(options.out);
  return task;
}

static void checkOut(const InferenceOptions &options) {
  const fs::path &out = options.out;
  std::error_code error;
  fs::file_status found = fs::status(out, error);
  if (!out.has_filename() || (exists(found) && !is_regular_file(found)))
    fail("--out is ", out, ", which is no regular file; name a file to write");
  if (fs::equivalent(out, options.data.path, error))
    fail("--out is ", out, ", which is the data; name another file");
  if (exists(found) && !options.overwrites)
    fail(out,
         " exists; add --overwrite to replace it, or choose another --out");
  fs::create_directories(parentOf(out), error);
  if (error || ::access(parentOf(out).c_str(), W_OK) != 0)
    fail("cannot write ", out, ": ",
         describeErrno(error ? error.value() : errno));
}

Inference::Inference(const Program &program, std::span<const Input> inputs,
                     const InferenceOptions &options, bool checksContents)
    : dataset(openInOrder(program, inputs, options.data, options.seed,
                          options.batches, checksContents)),
      options(options),
      state(stateFromFiles(program, findLastWeights(options.weights.paths),
                           checksContents)) {
  if (std::optional<int64_t> steps = dataset.stepsPerEpoch())
    rows = std::min(*dataset.rows(),
                    std::min(*steps, options.batches.value_or(*steps)) *
                        dataset.batchSize());
  if (!options.out.empty())
    checkOut(options);
}

void Inference::start(const Rank &rank, std::string_view doing) {
  if (rank.isLeader())
    announce(doing, rank.program, describeWeights(state.given, options.seed));
  loadState(rank, state, options.seed);
  state = {};
  sinceReport = {};
}

void Inference::advance(const Rank &rank, int64_t samples) {
  constexpr double kSecondsBetweenReports = 30;
  rowsDone += samples;
  if (!rank.isLeader() || sinceReport.seconds() < kSecondsBetweenReports)
    return;
  std::cout << rowsDone << (rows ? concat(" of ", *rows) : "") << " rows"
            << std::endl;
  sinceReport = {};
}

} // namespace oslo::runtime
