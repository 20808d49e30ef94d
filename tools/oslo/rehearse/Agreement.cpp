//===- Agreement.cpp - How far two runs are apart -------------------------===//

#include "tools/oslo/rehearse/Agreement.h"

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/RunFolder.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/JSON.h"

#include <cmath>
#include <random>

using namespace llvm;
using namespace oslo;
using namespace oslo::rehearse;
namespace fs = std::filesystem;

Expected<Run> Run::read(const fs::path &start, const fs::path &out) {
  Expected<std::string> log = readFile(out / "log.jsonl");
  if (!log)
    return log.takeError();
  Run run{start, out, {}, {}};
  for (StringRef line : split(StringRef(*log).trim(), '\n')) {
    Expected<json::Value> step = json::parse(line);
    if (!step)
      return step.takeError();
    const json::Object &fields = *step->getAsObject();
    run.losses.push_back(fields.getNumber("loss").value_or(NAN));
    run.norms.push_back(fields.getNumber("grad_norm").value_or(NAN));
  }
  return run;
}

static double divide(double error, double scale) {
  double relative = error <= 0 ? 0 : error / scale;
  return std::isnan(relative) ? INFINITY : relative;
}

Distances rehearse::compareSteps(const std::vector<double> &found,
                                 const std::vector<double> &wanted) {
  Distances distances;
  for (auto [step, left, right] : enumerate(found, wanted)) {
    bool bothSkipped = std::isnan(left) && std::isnan(right);
    distances.push_back(
        {bothSkipped ? 0 : divide(std::abs(left - right), std::abs(right)),
         "step " + std::to_string(step + 1)});
  }
  return distances;
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// A model, its shards, an adapter, or both. Throws.
static std::vector<fs::path> listWeightFiles(const fs::path &folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder))
    if (entry.path().extension() == ".safetensors")
      files.push_back(entry.path());
  sort(files);
  return files;
}

static runtime::WholeTensors openAll(const fs::path &folder) {
  runtime::TensorMap tensors;
  for (const fs::path &file : listWeightFiles(folder))
    tensors.merge(runtime::openSafetensors(file).tensors);
  return runtime::wrapTensors(tensors);
}

static runtime::WholeTensors openFirstMoments(const Run &run) {
  fs::path last = runtime::RunFolder(run.out).checkpointAt(run.losses.size());
  runtime::Checkpoint checkpoint(last);
  // RMSprop and Adagrad have only the gradients' squares.
  for (const char *name : {"exp_avg", "square_avg", "sum"})
    if (checkpoint.states.contains(name))
      return checkpoint.states[name];
  return {};
}

/// Empty if there is no such tensor.
static std::vector<float> readAll(const runtime::WholeTensors &tensors,
                                  const std::string &name) {
  auto found = tensors.find(name);
  if (found == tensors.end())
    return {};
  std::vector<float> values(product_of(found->second.shape, int64_t{1}));
  found->second.read(0, values);
  return values;
}

namespace {
/// Root mean squares over one tensor.
struct Gap {
  std::string name;
  double error = 0, change = 0, size = 0;
};
} // namespace

/// The start and the end of the run that was found, and then of the one that
/// was wanted. An empty start stands for zeros.
using Ends = std::array<runtime::WholeTensors, 4>;

static std::vector<Gap> measureGaps(const Ends &ends) {
  std::vector<Gap> gaps;
  for (const auto &[name, last] : ends.back()) {
    SmallVector<std::vector<float>> values;
    for (const runtime::WholeTensors &tensors : ends)
      values.push_back(tensors.empty() ? std::vector<float>(
                                             product_of(last.shape, int64_t{1}))
                                       : readAll(tensors, name));
    Gap &gap = gaps.emplace_back(Gap{name});
    if (!all_equal(map_range(values, [](auto &v) { return v.size(); }))) {
      gap.error = INFINITY;
      continue;
    }
    for (auto [from, to, wantedFrom, wantedTo] :
         zip_equal(values[0], values[1], values[2], values[3])) {
      double change = double(wantedTo) - wantedFrom;
      gap.error += std::pow(double(to) - from - change, 2);
      gap.change += change * change;
      gap.size += double(wantedTo) * wantedTo;
    }
    for (double *sum : {&gap.error, &gap.change, &gap.size})
      *sum = std::sqrt(*sum / std::max(double(values[0].size()), 1.0));
  }
  return gaps;
}

static Expected<Distances> compareChanges(function_ref<Ends()> open,
                                          double floor) {
  std::vector<Gap> gaps;
  if (Error error = catchRuntimeError([&] { gaps = measureGaps(open()); }))
    return error;
  std::vector<double> changes;
  for (const Gap &gap : gaps)
    if (gap.change > 0)
      changes.push_back(gap.change);
  if (changes.empty())
    return makeError("training on generated data changed no weight, so the "
                     "rehearsal shows nothing; try another --seed");
  sort(changes);
  double least = floor * changes[changes.size() / 2];

  Distances distances;
  for (const Gap &gap : gaps) {
    double rounding = std::numeric_limits<float>::epsilon() * gap.size;
    distances.push_back(
        {divide(gap.error - rounding, std::max(gap.change, least)), gap.name});
  }
  return distances;
}

Expected<Distances> rehearse::compareWeights(const Run &found,
                                             const Run &wanted, double floor) {
  return compareChanges(
      [&] {
        return Ends{openAll(found.start), openAll(found.out),
                    openAll(wanted.start), openAll(wanted.out)};
      },
      floor);
}

Expected<Distances>
rehearse::compareGradients(const Run &found, const Run &wanted, double floor) {
  return compareChanges(
      [&] {
        return Ends{
            {{}, openFirstMoments(found), {}, openFirstMoments(wanted)}};
      },
      floor);
}

Error rehearse::nudgeWeights(const fs::path &from, const fs::path &to,
                             double share) {
  std::map<fs::path, runtime::TensorMap> files;
  if (Error error = catchRuntimeError([&] {
        fs::copy(from, to);
        for (const fs::path &file : listWeightFiles(to))
          files[file] = runtime::openSafetensors(file).tensors;
      }))
    return error;
  std::minstd_rand random;
  std::uniform_real_distribution<double> factor(1 - share, 1 + share);
  for (const auto &[file, tensors] : files) {
    Expected<std::string> bytes = readFile(file);
    if (!bytes)
      return bytes.takeError();
    for (const auto &[name, tensor] : tensors) {
      if (tensor.type != runtime::StoredType::F32)
        continue;
      std::vector<float> values(product_of(tensor.shape, int64_t{1}));
      tensor.read(0, values);
      for (auto [index, value] : enumerate(values))
        support::endian::write32le(
            &(*bytes)[tensor.offset + index * sizeof(float)],
            bit_cast<uint32_t>(float(value * factor(random))));
    }
    if (Error error = writeFile(file, *bytes))
      return error;
  }
  return Error::success();
}
