//===- Evaluate.cpp - `oslo evaluate` -------------------------------------===//

#include "runtime/options/InferenceOptions.h"
#include "tools/oslo/RunCommand.h"

using namespace llvm;
using namespace oslo;

namespace {
struct EvaluateCommand : RunCommand {
  EvaluateCommand()
      : RunCommand("evaluate", runtime::EvaluateOptions().flags()) {
    name = "evaluate";
    usage = "MODEL --data FILE [flags]";
    summary = "Give the model's loss and metrics over some data";
    examples = {"oslo evaluate run --data test.npy --out metrics.json"};
  }

  runtime::WeightOptions parseWords() const override {
    return runtime::parseEvaluateOptions(words).weights;
  }
  Error prepare(Compilation &compilation) override {
    if (Error error = compilation.checkData(shape.data))
      return error;
    return compilation.dropTraining(name);
  }
};
} // namespace

std::unique_ptr<Command> oslo::makeEvaluateCommand() {
  return std::make_unique<EvaluateCommand>();
}
