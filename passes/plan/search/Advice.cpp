//===- Advice.cpp - The nearest changes that make a plan fit --------------===//

#include "passes/plan/search/Advice.h"

#include "passes/memory/Policies.h"
#include "passes/plan/problem/PolicyCheck.h"
#include "passes/plan/problem/Trainer.h"
#include "passes/plan/search/Leanest.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;

/// Devices are multiplied, and batches divided, by powers of two up to this.
constexpr int64_t kFurthest = 16;

static std::string describeBudget(int64_t bytes, int64_t installed,
                                  StringRef place) {
  if (bytes <= installed)
    return formatBytes(bytes);
  return formatv("{0} (that takes a larger {1}: it has {2}{3})",
                 formatBytes(bytes), place, formatBytes(installed),
                 place == "host" ? " for each device" : "");
}

std::vector<std::string> oslo::adviseBudgets(const Cluster &cluster,
                                             const Outcome &outcome) {
  auto [device, host, needsBoth] = outcome.shortfall;
  std::vector<std::string> advice;
  if (device)
    advice.push_back("raise --memory to " +
                     describeBudget(*device, cluster.memoryBytes, "device"));
  if (!host)
    return advice;
  std::string onHost = "--host-memory to " +
                       describeBudget(*host, cluster.hostMemoryBytes, "host");
  if (needsBoth)
    advice.back() += " and " + onHost;
  else
    advice.push_back("raise " + onHost);
  return advice;
}

/// The search falls back on the leanest plan, so if that fits, it finds one.
static bool fits(const Problem &problem) {
  const Request &request = problem.request;
  std::optional<SearchSpace> space =
      llvm::expectedToOptional(SearchSpace::create(problem));
  if (!space)
    return false;
  Space limits = request.getLimits();
  Measurements measurements(problem);
  // Estimates are near enough to rule out what is far above the budget.
  std::optional<Candidate> leanest =
      findLeanest(measurements, *space, Memory::Device, limits.host,
                  limits.device + limits.device / 8)
          .value_or(std::nullopt);
  return leanest && leanest->fits(request);
}

static bool fits(const Problem &original, const Request &request) {
  return fits(Problem(original.getStep(), request));
}

static bool fits(const Problem &original, const Request &request,
                 const Policies &policies) {
  OwningOpRef<ModuleOp> step = original.getStep().clone();
  policies.attachTo(*step->getOps<ModelOp>().begin());
  Problem problem(*step, request);
  // A pattern that is dropped may have hidden another from a pin.
  return !llvm::errorToBool(checkPolicies(problem)) && fits(problem);
}

Offload oslo::findLeastOffload(ModuleOp step, Request request) {
  ArrayRef<Offload> offloads = request.trainer->offloads;
  Offload most = Offload::None;
  for (Offload offload : offloads) {
    request.pins.offload = offload;
    Problem problem(step, request);
    if (llvm::errorToBool(SearchSpace::create(problem).takeError()))
      break;
    most = offload;
    if (offload == offloads.back() || fits(problem))
      break;
  }
  return most;
}

static Request withMoreDevices(Request request, int64_t times) {
  request.cluster.devices *= times;
  if (request.cluster.target == Target::Cpu)
    request.cluster.devicesPerNode *= times;
  return request;
}

static void adviseDevices(const Problem &problem,
                          std::vector<std::string> &advice) {
  const Pins &pins = problem.request.pins;
  for (int64_t times = 2; times <= kFurthest; times *= 2) {
    Request request = withMoreDevices(problem.request, times);
    // CPU ranks divide one machine's memory, unless they are given budgets.
    if (request.cluster.target == Target::Cpu) {
      request.cluster.hostMemoryBytes /= times;
      if (request.budget == request.cluster.memoryBytes)
        request.budget /= times;
    }
    std::string words = formatv("use {0} devices", request.cluster.devices);
    if (pins.dp && pins.tp && pins.pp) {
      *request.pins.dp *= times;
      words += formatv(", with dp={0}", *request.pins.dp);
    }
    if (fits(problem, request))
      return advice.push_back(words);
  }
}

static void adviseMicrobatch(const Problem &problem,
                             std::vector<std::string> &advice) {
  Request request = problem.request;
  std::optional<int64_t> &size = request.pins.microbatch;
  size = 1;
  if (!fits(problem, request))
    return;
  size = *problem.request.pins.microbatch / 2;
  while (*size > 1 && !fits(problem, request))
    *size /= 2;
  advice.push_back(formatv("pin microbatch={0}", *size));
}

/// The search takes ghost batches of one sample only if they are pinned.
static void adviseGhostBatches(const Problem &problem,
                               std::vector<std::string> &advice) {
  Request request = problem.request;
  bool wereAllowed = std::exchange(request.allowsGhostBatches, true);
  std::string words = wereAllowed ? "" : "allow --ghost-batch";
  if (!wereAllowed && fits(problem, request))
    return advice.push_back(words);
  if (request.pins.microbatch)
    return;
  request.pins.microbatch = 1;
  if (fits(problem, request))
    advice.push_back(words + (wereAllowed ? "" : " and ") + "pin microbatch=1");
}

/// The step has one batch size. But a rank of a wider `dp` that shards no state
/// runs what it would with a smaller batch, and needs no less.
static void adviseBatch(const Problem &problem, const Layout &nearest,
                        std::vector<std::string> &advice) {
  MeshAttr mesh = nearest.mesh;
  const Pins &pins = problem.request.pins;
  int64_t dp = mesh.getSize(kDataAxes);
  if (pins.zero.value_or(0) > 0 && mesh.getActive(kReplicaAxes))
    return;
  for (int64_t times = 2; times <= kFurthest && problem.batch % times == 0 &&
                          problem.batch / times >= dp;
       times *= 2) {
    Request request = withMoreDevices(problem.request, times);
    request.pins.dp = dp * times;
    request.pins.tp = mesh.getSize(kTensorAxes);
    request.pins.tpMode = nearest.tensorMode;
    request.pins.pp = mesh.getPp();
    request.pins.zero = 0;
    if (fits(problem, request))
      return advice.push_back(
          formatv("use --batch {0}", problem.batch / times));
  }
}

/// Each pin that is set, and the pins without it.
static std::vector<std::pair<std::string, Pins>> listDrops(const Pins &pins) {
  std::vector<std::pair<std::string, Pins>> drops;
  auto drop = [&](StringRef name, auto... fields) {
    Pins fewer = pins;
    ((fewer.*fields).reset(), ...);
    if ((... || (pins.*fields).has_value()))
      drops.emplace_back(formatv("drop the pin on {0}", name), fewer);
  };
  // Any two of these may fix the third.
  drop("dp, tp and pp", &Pins::dp, &Pins::tp, &Pins::pp);
  drop("cp", &Pins::cp, &Pins::cpMode);
  drop("ep", &Pins::ep);
  drop("d, h and w", &Pins::d, &Pins::h, &Pins::w);
  drop("tp_mode", &Pins::tpMode, &Pins::tpDepth);
  drop("order", &Pins::order);
  drop("sp", &Pins::sp);
  drop("zero", &Pins::zero);
  drop("schedule and chunks", &Pins::schedule, &Pins::chunks);
  drop("remat", &Pins::remat);
  drop("swap", &Pins::swap, &Pins::offload);
  drop("attention", &Pins::unfusedAttention);
  if (!pins.cuts.empty())
    drops.emplace_back("drop --cut", pins).second.cuts.clear();
  return drops;
}

/// Each pattern that is given, and the policies without it.
static SmallVector<std::pair<std::string, Policies>>
listDrops(const Policies &policies) {
  SmallVector<std::pair<std::string, Policies>> drops;
  for (Policy policy : kPolicies) {
    for (const std::string &pattern : policies.getPatterns(policy)) {
      Policies fewer;
      for (Policy other : kPolicies)
        for (const std::string &kept : policies.getPatterns(other))
          if (&kept != &pattern)
            fewer.add(other, kept);
      drops.emplace_back(
          formatv("drop --{0} '{1}'", stringifyPolicy(policy), pattern), fewer);
    }
  }
  return drops;
}

/// Single patterns first; then all of them, and then the pins as well.
static void advisePolicies(const Problem &problem,
                           std::vector<std::string> &advice) {
  Request request = problem.request;
  auto drops = listDrops(Policies::readFrom(problem.getModel()));
  size_t before = advice.size();
  for (const auto &[words, policies] : drops)
    if (fits(problem, request, policies))
      advice.push_back(words);
  if (advice.size() == before && drops.size() > 1 && fits(problem, request, {}))
    advice.emplace_back("drop all policies");

  bool hasPins = request.pins.microbatch || !listDrops(request.pins).empty();
  request.pins = {};
  if (advice.empty() && !drops.empty() && hasPins && fits(problem, request, {}))
    advice.emplace_back("drop all pins and policies");
}

std::vector<std::string> oslo::adviseChanges(const Problem &problem,
                                             const Outcome &outcome) {
  const Request &given = problem.request;
  std::vector<std::string> advice;
  auto tryPins = [&](const std::string &words, const Pins &pins) {
    Request request = given;
    request.pins = pins;
    if (fits(problem, request))
      advice.push_back(words);
  };
  if (given.pins.microbatch > 1)
    adviseMicrobatch(problem, advice);
  auto drops = listDrops(given.pins);
  for (const auto &[words, pins] : drops)
    tryPins(words, pins);
  if (advice.empty() && drops.size() + given.pins.microbatch.has_value() > 1)
    tryPins("drop all pins", {});
  advisePolicies(problem, advice);

  if (couplesSamples(problem))
    adviseGhostBatches(problem, advice);
  adviseDevices(problem, advice);
  adviseBatch(problem, outcome.winner.plan.layout, advice);
  Request plain = given;
  if (std::exchange(plain.optimizer.ema, false) && fits(problem, plain))
    advice.emplace_back("keep no moving average of the weights: drop +ema "
                        "and --ema-decay");
  Request sgd = given;
  sgd.optimizer = {OptimizerKind::Sgd};
  if (plain.optimizer != sgd.optimizer && fits(problem, sgd))
    advice.emplace_back("use --optimizer sgd, which keeps no moments");
  return advice;
}
