//===- Plan.cpp - `oslo plan` ---------------------------------------------===//

#include "tools/oslo/Compilation.h"
#include "tools/oslo/Output.h"
#include "tools/oslo/Sweep.h"
#include "tools/oslo/Versus.h"

using namespace llvm;
using namespace oslo;

namespace {
struct PlanCommand : Command {
  PlanCommand();
  Error check() override;
  Error run() override;

  ModelFlags shape;
  PlanFlags planning;
  ForecastFlags forecast;
  Sweep sweep;
  Versus versus;
};
} // namespace

PlanCommand::PlanCommand() {
  name = "plan";
  usage = "MODEL [flags]";
  summary = "Find the fastest plan that fits, and report it";
  examples = {"oslo plan gpt2 --cluster h100:8 --batch 64 --json plan.json "
              "--html plan.html",
              "oslo plan gpt2 --cluster h100:8 --batch 64 --versus tp=2,pp=2",
              "oslo plan gpt2 --cluster h100 --sweep devices=2,4 --tokens 10B "
              "--price 2.50"};
  shape.addTo(*this);
  planning.addTo(*this);
  flags.push_back({"--for", "megatron|torchtitan|deepspeed",
                   storeText(planning.trainer),
                   "search only what that trainer can run, and print its\n"
                   "settings"});
  recordWords(flags.back(), planning.words);
  versus.addTo(*this);
  sweep.addTo(*this);
  forecast.addTo(*this);
}

static Error checkTrainer(const ModelFlags &shape, const PlanFlags &planning) {
  if (planning.trainer.empty())
    return Error::success();
  if (!planning.planFile.empty())
    return wrongUsage("--plan says which trainer it is for; drop --for, or "
                      "plan again with pins");
  if (shape.experts || shape.capacityFactor || shape.balanceLoss)
    return wrongUsage("--for takes experts as the config has them; drop "
                      "--experts, --capacity-factor and --balance-loss");
  return Error::success();
}

Error PlanCommand::check() {
  if (Error error = planning.check(*this, shape))
    return error;
  if (Error error = checkTrainer(shape, planning))
    return error;
  if (Error error = forecast.check())
    return error;
  if (Error error = versus.check())
    return error;
  if (!versus.empty() && !sweep.empty())
    return wrongUsage("--sweep searches for many plans; drop --versus, which "
                      "compares with one, or sweep again with those pins");
  return sweep.check(shape, planning);
}

Error PlanCommand::run() {
  if (Error error = planning.checkFiles(shape))
    return error;
  if (!sweep.empty())
    return sweep.run(shape, planning, forecast);
  Expected<Compilation> compilation = Compilation::start(shape, planning);
  if (!compilation)
    return compilation.takeError();
  Expected<std::string> plan = compilation->plan();
  if (plan)
    plan = forecast.withForecast(std::move(*plan));
  if (plan && !versus.empty())
    plan = versus.compare(*plan, compilation->getModelFlags(), planning);
  return reportPlan(planning.report, std::move(plan));
}

std::unique_ptr<Command> oslo::makePlanCommand() {
  return std::make_unique<PlanCommand>();
}
