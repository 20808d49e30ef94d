//===- Train.cpp - `oslo train` -------------------------------------------===//

#include "runtime/options/FitOptions.h"
#include "tools/oslo/OptimizerFlags.h"
#include "tools/oslo/RunCommand.h"

using namespace llvm;
using namespace oslo;

namespace {
struct TrainCommand : RunCommand {
  TrainCommand() : RunCommand("fit", runtime::FitOptions().flags()) {
    name = "train";
    usage = "MODEL --data FILE [flags]";
    summary = "Build, or take the binary from the cache, and run it";
    examples = {"oslo train openai-community/gpt2 --data book.txt --seq 256",
                "oslo train gpt2/ --data tokens.npy --steps 200 --save-every "
                "30m --resume"};
  }

  Error check() override {
    if (Error error = RunCommand::check())
      return error;
    return followFitFlags(planning, words);
  }
  runtime::WeightOptions parseWords() const override {
    return runtime::parseFitOptions(words).weights;
  }
  Error prepare(Compilation &compilation) override {
    return compilation.checkData(shape.data);
  }
};
} // namespace

std::unique_ptr<Command> oslo::makeTrainCommand() {
  return std::make_unique<TrainCommand>();
}
