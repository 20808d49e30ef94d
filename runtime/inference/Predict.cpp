//===- Predict.cpp - The predict command ----------------------------------===//

#include "runtime/inference/Inference.h"
#include "runtime/inference/Rollout.h"

#include <algorithm>
#include <iostream>

namespace oslo::runtime {
namespace {

using namespace program;

class OnePass : public Prediction {
public:
  OnePass(const Program &program, std::vector<uint32_t> wanted, uint64_t seed)
      : program(program), wanted(std::move(wanted)), seed(seed) {}

  std::span<const Input> inputs() const override {
    return program.predict.inputs;
  }
  std::vector<PredictionFile::Column> start(const Rank &rank,
                                            const Dataset &dataset) override {
    feed.emplace(dataset, rank, rank.stage().predict.inputs);
    return predictor.emplace(rank, wanted, seed).columns();
  }
  Batch predictBatch(PredictionFile &file, int64_t row) override {
    Batch batch = feed->next();
    predictor->runInto(file, batch.samples, row);
    return batch;
  }

private:
  const Program &program;
  std::vector<uint32_t> wanted;
  uint64_t seed;
  std::optional<Predictor> predictor;
};

std::vector<uint32_t> chooseOutputs(const std::vector<Output> &outputs,
                                    const std::vector<std::string> &names) {
  bool wantsAll =
      names == std::vector<std::string>{"all"} ||
      (names.empty() && std::ranges::all_of(outputs, &Output::isOptional));
  std::vector<uint32_t> wanted;
  for (uint32_t index = 0; index < outputs.size(); ++index)
    if (wantsAll || (names.empty() && !outputs[index].isOptional))
      wanted.push_back(index);
  if (wantsAll)
    return wanted;
  for (const std::string &name : names)
    if (uint32_t index = findByName(outputs, name, "--outputs", "output");
        std::ranges::count(wanted, index) == 0)
      wanted.push_back(index);
  return wanted;
}

std::unique_ptr<Prediction> makePrediction(const Program &program,
                                           const PredictOptions &options) {
  std::vector<uint32_t> wanted =
      chooseOutputs(program.outputs, options.outputs);
  if (!options.rollout)
    return std::make_unique<OnePass>(program, wanted, options.seed);
  auto tokens = std::ranges::find_if(program.outputs, &Output::isNextToken);
  if (tokens == program.outputs.end() || !options.feeds.empty())
    return makeRollout(program, options, wanted);
  return makeGeneration(program, options, tokens - program.outputs.begin());
}

struct PredictJob {
  PredictJob(const Program &program, const PredictOptions &options,
             bool checksContents);
  /// The feed reads the dataset until it is gone.
  ~PredictJob() { prediction.reset(); }
  PredictJob(const PredictJob &) = delete;

  void run(const Rank &rank);

  PredictOptions options;
  std::unique_ptr<Prediction> prediction;
  Inference inference;
};

PredictJob::PredictJob(const Program &program, const PredictOptions &options,
                       bool checksContents)
    : options(options), prediction(makePrediction(program, options)),
      inference(program, prediction->inputs(), options, checksContents) {
  if (!inference.rows)
    fail("predictions go to their places in one file, so the number of rows "
         "must be known; give data that has a length");
}

void PredictJob::run(const Rank &rank) {
  inference.start(rank, "predicting with");
  std::vector<PredictionFile::Column> columns =
      prediction->start(rank, inference.dataset);
  PredictionFile file(rank, options.out, columns, inference.rows.value_or(0),
                      options.rollout);
  passOver(*prediction->feed, inference.dataset, options.batches, [&](int64_t) {
    Batch batch = prediction->predictBatch(file, inference.rowsDone);
    inference.advance(rank, batch.samples);
    return batch;
  });
  if (inference.rowsDone != inference.rows)
    fail("the data ended after ", inference.rowsDone,
         " rows, but its length is ", inference.rows.value_or(0),
         "; give data whose length is right");
  file.finish();
  prediction.reset();
  if (!rank.isLeader())
    return;
  std::cout << "wrote ";
  for (const PredictionFile::Column &column : columns)
    std::cout << (&column == columns.data() ? "'" : ", '") << column.name
              << "'";
  std::cout << " of " << inference.rowsDone << " rows to "
            << options.out.string() << std::endl;
}

} // namespace

Task predictTask(Program &program, std::span<const std::string> flags) {
  PredictOptions options = parsePredictOptions(flags);
  Task task = startTask(program, options, EntryPoint::Predict);
  // So that no unfinished file is left.
  task.savesOnSignal = true;
  task.open = [&program, options](bool checksContents) {
    auto job = std::make_shared<PredictJob>(program, options, checksContents);
    return Work{job->inference.facts(), [job](const Rank &rank) {
                  job->run(rank);
                  return Ending::Done;
                }};
  };
  return task;
}

} // namespace oslo::runtime
