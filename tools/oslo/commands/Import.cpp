//===- Import.cpp - `oslo import` -----------------------------------------===//

#include "tools/import/torch/Payloads.h"
#include "tools/oslo/Compilation.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

using namespace llvm;
using namespace oslo;

namespace {
struct ImportCommand : Command {
  ImportCommand();
  Error check() override {
    return shape.model.empty() ? lacks("model") : shape.check();
  }
  Error run() override;

  ModelFlags shape;
  std::string weightsOutput, output = "-";
};
} // namespace

ImportCommand::ImportCommand() {
  name = "import";
  usage = "MODEL [flags] [-o model.mlir]";
  summary = "Write a model as IR";
  examples = {
      "oslo import gpt2 --batch 4 --seq 128 -o model.mlir",
      "oslo import model.pt2 --save-weights start.safetensors -o model.mlir"};
  shape.addTo(*this);
  flags.push_back({"--raw", "", storeSwitch(shape.raw),
                   "leave a traced graph as it was translated, op by op"});
  flags.push_back({"--save-weights", "FILE", storeText(weightsOutput),
                   "write the weights of a .pt2 as safetensors"});
  flags.push_back({"-o", "FILE", storeText(output),
                   "where the IR goes (default: the standard output)"});
}

Error ImportCommand::run() {
  Expected<Compilation> compilation = Compilation::start(shape, std::nullopt);
  if (!compilation)
    return compilation.takeError();
  if (!weightsOutput.empty()) {
    if (const ModelSource &source = compilation->getSource();
        !source.isExport())
      return makeError("--save-weights needs a .pt2, and {0} is none; give its "
                       "weights to the trainer as they are",
                       source.getName());
    if (Error error = torch::saveWeights(shape.model, weightsOutput))
      return error;
  }
  return writeFile(output, [&](raw_ostream &stream) -> Error {
    compilation->print(stream);
    return Error::success();
  });
}

std::unique_ptr<Command> oslo::makeImportCommand() {
  return std::make_unique<ImportCommand>();
}
