//===- Predict.cpp - `oslo predict` ---------------------------------------===//

#include "runtime/options/InferenceOptions.h"
#include "tools/oslo/RunCommand.h"

using namespace llvm;
using namespace oslo;

namespace {
struct PredictCommand : RunCommand {
  PredictCommand() : RunCommand("predict", runtime::PredictOptions().flags()) {
    name = "predict";
    usage = "MODEL --data FILE --out FILE [flags]";
    summary = "Write the model's outputs for some data";
    examples = {"oslo predict run --data prompts.npy --rollout 32 --out "
                "tokens.safetensors"};
  }

  Error check() override {
    if (Error error = RunCommand::check())
      return error;
    shape.predicts = true;
    shape.rollout = runtime::parsePredictOptions(words).rollout.value_or(0);
    return Error::success();
  }
  runtime::WeightOptions parseWords() const override {
    return runtime::parsePredictOptions(words).weights;
  }
  Error prepare(Compilation &compilation) override {
    return compilation.dropTraining(name);
  }
};
} // namespace

std::unique_ptr<Command> oslo::makePredictCommand() {
  return std::make_unique<PredictCommand>();
}
