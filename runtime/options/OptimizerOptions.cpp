//===- OptimizerOptions.cpp - The numbers of the update -------------------===//

#include "runtime/options/OptimizerOptions.h"

#include "runtime/support/Text.h"

#include <limits>

namespace oslo::runtime {

using namespace program;
using enum Optimizer;

/// At 1, also as an f32, an average would never change.
static double readBeta(FlagValue value) {
  auto number = parseNumber<double>(value.text);
  if (!number || !(*number >= 0 && static_cast<float>(*number) < 1))
    value.reject("a number from 0 to below 1");
  return *number;
}

/// Makes `flag` one that only some programs can obey.
static Flag restrictTo(std::vector<OptimizerOptions::Need> &needs,
                       const std::vector<Optimizer> &kinds, Flag flag,
                       std::optional<OptimizerOption> option = std::nullopt) {
  flag.store = [&needs, kinds, option, store = flag.store](FlagValue value) {
    store(value);
    // No momentum is what any build has.
    bool isOff = option && option->name == kMomentum.name &&
                 parseNumber<double>(value.text) == 0.0;
    needs.push_back({value.flag, kinds, isOff ? std::nullopt : option});
  };
  return flag;
}

static void checkTogether(const OptimizerOptions &options) {
  if (options.nesterov && (options.dampening > 0 || options.beta1 == 0.0))
    throw UsageError(
        "--nesterov needs a --momentum above 0, and no --dampening");
  // A weight that no sample has reached would become 0 / 0.
  double largest =
      std::max({options.epsilon.value_or(0), options.rootEpsilon.value_or(0),
                options.hatEpsilon.value_or(0)});
  if ((options.epsilon || options.rootEpsilon || options.hatEpsilon) &&
      largest < std::numeric_limits<float>::min())
    throw UsageError(
        "one of --eps, --eps-root and --eps-hat must be 1.2e-38 or "
        "more, or a gradient of zero would be divided by zero");
}

FlagGroup OptimizerOptions::flags() {
  auto only = [this](const std::vector<Optimizer> &kinds, Flag flag,
                     std::optional<OptimizerOption> option = std::nullopt) {
    return restrictTo(needs, kinds, std::move(flag), option);
  };
  auto storeBetas = [this](FlagValue v) {
    size_t comma = v.text.find(',');
    if (comma == v.text.npos)
      v.reject("two numbers, as in 0.9,0.95");
    beta1 = readBeta({v.flag, v.text.substr(0, comma)});
    beta2 = readBeta({v.flag, v.text.substr(comma + 1)});
  };
  auto storeBeta1 = [this](FlagValue v) { beta1 = readBeta(v); };
  auto storeBeta2 = [this](FlagValue v) { beta2 = readBeta(v); };
  auto storeNothing = [](FlagValue) {};
  const std::vector withBetas{AdamW, Adam, Lamb, NovoGrad};
  const std::vector adaptive{AdamW, Adam, RmsProp, Adagrad, Lamb, NovoGrad};
  std::vector<Flag> flags{
      {"--weight-decay", "X",
       "of each trained parameter (default: 0.01 for AdamW\n"
       "and LAMB, else 0)",
       [this](FlagValue v) { weightDecay = v.real(); }},
      {"--decoupled-weight-decay", "",
       "shrink the weights, as AdamW always does",
       [this](FlagValue) { decouplesDecay = true; }},
      {"--group", "PATTERN:KEY=X",
       "lr, lr_scale or weight_decay of the parameters that\n"
       "match, as in 'bias|ln_.*:weight_decay=0'; repeatable",
       [this](FlagValue v) { groups.emplace_back(v); }},
      {"--clip", "X", "largest gradient norm; 0 is off (default: 1)",
       [this](FlagValue v) { clipNorm = v.real(); }},
      only(withBetas, {"--betas", "X,Y",
                       "decay rates of the two moments (default: 0.9,0.999;\n"
                       "NovoGrad: 0.95,0.98)",
                       storeBetas}),
      only(withBetas, {"--beta1", "X", "the first of those alone", storeBeta1}),
      only(withBetas,
           {"--beta2", "X", "the second of those alone", storeBeta2}),
      only(adaptive, {"--eps", "X",
                      "added to the second moment's root (default: 1e-8;\n"
                      "Adagrad: 1e-10; LAMB: 1e-6)",
                      [this](FlagValue v) { epsilon = v.real(); }}),
      only(adaptive, {"--eps-root", "X", "in its place, under the square root",
                      [this](FlagValue v) { rootEpsilon = v.real(); }}),
      only({AdamW, Adam, Lamb},
           {"--eps-hat", "X", "in its place, before the bias correction",
            [this](FlagValue v) { hatEpsilon = v.real(); }}),
      only({AdamW, Adam},
           {"--amsgrad", "", "Adam: take the largest second moment so far",
            storeNothing},
           kAmsgrad),
      only({Sgd, RmsProp},
           {"--momentum", "X",
            "SGD, RMSprop: the decay rate of the velocity\n"
            "(default: 0.9 if built with it)",
            storeBeta1},
           kMomentum),
      only({Sgd},
           {"--dampening", "X",
            "SGD: the velocity takes 1 - X of each gradient\n"
            "(default: 0)",
            [this](FlagValue v) { dampening = v.fraction(); }},
           kMomentum),
      only({Sgd},
           {"--nesterov", "", "SGD: use Nesterov's momentum",
            [this](FlagValue) { nesterov = true; }},
           kMomentum),
      only({RmsProp}, {"--alpha", "X",
                       "RMSprop: the mean square's decay rate (default: 0.99)",
                       storeBeta2}),
      only({RmsProp},
           {"--centered", "", "RMSprop: divide by the gradient's deviation",
            storeNothing},
           kCentered),
      only({Adagrad}, {"--lr-decay", "X",
                       "Adagrad: divide the rate by 1 + X times the updates\n"
                       "so far (default: 0)",
                       [this](FlagValue v) { rateDecay = v.real(); }}),
      only({Adagrad}, {"--initial-accumulator-value", "X",
                       "Adagrad: where the sum of squares starts (default: 0)",
                       [this](FlagValue v) { initialSum = v.real(); }}),
      only({AdamW, Adam, Lamb}, {"--no-bias-correction", "",
                                 "Adam, LAMB: take the moments as they are",
                                 [this](FlagValue) { correctsBias = false; }}),
      only({Lamb, NovoGrad},
           {"--grad-averaging", "",
            "NovoGrad: weigh gradients by 1 - beta1, as LAMB does",
            [this](FlagValue) { averagesGrads = true; }}),
      only({Lamb, NovoGrad},
           {"--no-grad-averaging", "", "LAMB: do not weigh them so",
            [this](FlagValue) { averagesGrads = false; }}),
      only({Lamb}, {"--trust-clip", "", "LAMB: no trust ratio above 1",
                    [this](FlagValue) { clipsTrust = true; }}),
      only({Lamb}, {"--always-adapt", "",
                    "LAMB: a trust ratio also where there is no decay",
                    [this](FlagValue) { alwaysAdapts = true; }}),
      only({},
           {"--ema-decay", "X",
            "of the weights' moving average (default: 0.999 if\n"
            "built with it)",
            [this](FlagValue v) { emaDecay = readBeta(v); }},
           kEma),
      only({},
           {"--ema-start", "N",
            "it equals the weights until step N (default: 1)",
            [this](FlagValue v) { emaStart = v.integer(1); }},
           kEma),
      only({},
           {"--eval-ema", "", "validate the average in place of the weights",
            [this](FlagValue) { validatesAverage = true; }},
           kEma),
      {"--loss-scale", "X", "f16: the first step's scale (default: 65536)",
       [this](FlagValue v) {
         lossScale = static_cast<float>(v.real(1));
         scalingFlag = v.flag;
       }},
      {"--growth-interval", "N",
       "f16: good steps until it doubles (default: 2000)",
       [this](FlagValue v) {
         growthInterval = v.integer(1);
         scalingFlag = v.flag;
       }},
  };
  return {"Optimizer", std::move(flags), [this] { checkTogether(*this); }};
}

void OptimizerOptions::checkFor(Optimizer kind) const {
  for (const Need &need : needs) {
    if (need.kinds.empty() || std::ranges::count(need.kinds, kind))
      continue;
    std::string names;
    for (const Optimizer &other : need.kinds)
      names += concat(names.empty()                  ? ""
                      : &other == &need.kinds.back() ? " or "
                                                     : ", ",
                      optimizerName(other));
    throw UsageError(concat(need.flag, " is not a setting of ",
                            optimizerName(kind),
                            "; drop it, or build with --optimizer ", names));
  }
}

void OptimizerOptions::checkFor(const Program &program) const {
  checkFor(program.optimizer);
  std::string built = spellOptimizer(program);
  if (std::string wanted = addOptions(built); wanted != built) {
    auto unmet = std::ranges::find_if(needs, [&](const Need &need) {
      return need.option && !hasOption(program, *need.option);
    });
    throw UsageError(concat(unmet->flag, " needs memory that a plan for ",
                            built,
                            " lacks; drop it, or plan and build with "
                            "--optimizer ",
                            wanted));
  }
}

std::string OptimizerOptions::addOptions(std::string optimizer) const {
  for (const Need &need : needs)
    if (need.option)
      if (std::string word = concat("+", need.option->name);
          optimizer.find(word) == optimizer.npos)
        optimizer += word;
  return optimizer;
}

} // namespace oslo::runtime
