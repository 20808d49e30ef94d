//===- Plan.cpp - `oslo plan` ---------------------------------------------===//

#include "tools/oslo/Output.h"
#include "tools/oslo/Sweep.h"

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
};
} // namespace

PlanCommand::PlanCommand() {
  name = "plan";
  usage = "MODEL [flags]";
  summary = "Find the fastest plan that fits, and report it";
  shape.addTo(*this);
  planning.addTo(*this);
  flags.push_back({"--for", "megatron|torchtitan|deepspeed",
                   storeText(planning.trainer),
                   "search only what that trainer can run, and print its\n"
                   "settings"});
  sweep.addTo(*this);
  forecast.addTo(*this);
}

Error PlanCommand::check() {
  if (Error error = planning.check(*this, shape))
    return error;
  if (!planning.trainer.empty() && !planning.planFile.empty())
    return wrongUsage("--plan says which trainer it is for; drop --for, or "
                      "plan again with pins");
  if (!planning.trainer.empty() && shape.balanceLoss)
    return wrongUsage(
        "--for reads the balance loss from the config; drop --balance-loss, "
        "and --set output_router_logits=true and router_aux_loss_coef");
  if (Error error = forecast.check())
    return error;
  return sweep.check(shape, planning);
}

Error PlanCommand::run() {
  if (Error error = planning.checkFiles(shape))
    return error;
  if (!sweep.empty())
    return sweep.run(shape, planning, forecast);
  return reportPlan(planning.report, forecast.plan(shape, planning));
}

std::unique_ptr<Command> oslo::makePlanCommand() {
  return std::make_unique<PlanCommand>();
}
