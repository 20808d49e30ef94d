//===- Evaluate.cpp - The evaluate command --------------------------------===//

#include "runtime/inference/Inference.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace oslo::runtime {

/// What is not finite becomes null.
static std::string formatJson(std::span<const Statistic> metrics,
                              int64_t rows) {
  constexpr int kVersion = 1;
  nlohmann::ordered_json json{{"version", kVersion}, {"rows", rows}};
  for (const Statistic &metric : metrics)
    json["metrics"][std::string(metric.key)] = metric.value;
  return json.dump(2, ' ', /*ensure_ascii=*/false,
                   nlohmann::json::error_handler_t::replace) +
         "\n";
}

static void evaluate(const Rank &rank, Inference &inference,
                     const EvaluateOptions &options) {
  inference.start(rank, "evaluating");
  Evaluator evaluator(rank, inference.dataset, options.seed, /*prefix=*/"");
  std::span<const Statistic> metrics = evaluator.run(
      options.batches, [&](int64_t rows) { inference.advance(rank, rows); });
  if (!evaluator.hasCounted())
    fail("no label of the data counts, so it has no loss; give rows whose "
         "labels "
         "are not all ignored or masked");
  if (rank.isLeader()) {
    std::cout << "rows " << inference.rowsDone;
    for (const Statistic &metric : metrics)
      std::cout << "  " << metric.key << " " << std::setprecision(6)
                << metric.value;
    std::cout << std::endl;
    if (!options.out.empty())
      writeFileAtomically(options.out, formatJson(metrics, inference.rowsDone));
  }
  rank.communicator.barrier();
}

Task evaluateTask(program::Program &program,
                  std::span<const std::string> flags) {
  EvaluateOptions options = parseEvaluateOptions(flags);
  Task task = startTask(program, options, program::EntryPoint::Evaluate);
  task.open = [&program, options](bool checksContents) {
    auto inference = std::make_shared<Inference>(
        program, program.evaluate.inputs, options, checksContents);
    return Work{inference->facts(), [=](const Rank &rank) {
                  evaluate(rank, *inference, options);
                  return Ending::Done;
                }};
  };
  return task;
}

} // namespace oslo::runtime
