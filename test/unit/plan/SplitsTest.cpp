//===- SplitsTest.cpp - The search for tensor splits ----------------------===//

#include "passes/plan/search/Search.h"
#include "passes/plan/search/TensorSplits.h"
#include "passes/plan/search/splits/Choices.h"
#include "test/unit/plan/Steps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

using namespace mlir;
using namespace oslo;
using llvm::formatv;
using testing::ElementsAre;

/// Calls `visit` with each list of distinct numbers below `count`.
static void enumerateOrders(unsigned count,
                            function_ref<void(const SplitOrder &)> visit,
                            const SplitOrder &start = {}) {
  visit(start);
  for (unsigned node = 0; node < count; ++node) {
    if (llvm::is_contained(start, node))
      continue;
    SplitOrder longer = start;
    longer.push_back(node);
    enumerateOrders(count, visit, longer);
  }
}

TEST(SplitOrders, AreTheCheapestOfAll) {
  constexpr unsigned kNodes = 6;
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    SplitGraph graph;
    graph.rivals.assign(kNodes, llvm::BitVector(kNodes));
    // Each node meets the next one, and in most segments an earlier one too.
    for (unsigned node = 1; node < kNodes; ++node) {
      auto &nodes = graph.segments.emplace_back();
      nodes = {node - 1, node};
      if (unsigned earlier = random() % node; earlier + 1 < node)
        nodes.push_back(earlier);
      for (unsigned a : nodes)
        for (unsigned b : nodes)
          if (a < b && random() % 4 != 0) {
            graph.rivals[a].set(b);
            graph.rivals[b].set(a);
          }
    }
    std::map<std::pair<size_t, SplitOrder>, SplitCost> costs;
    auto getCost = [&](size_t segment, const SplitOrder &part) {
      SplitCost drawn{double(random() % 8 == 0), double(random() % 1000)};
      return costs.try_emplace({segment, part}, drawn).first->second;
    };
    auto addUp = [&](const SplitOrder &order) {
      SplitCost sum;
      for (size_t segment = 0; segment < graph.segments.size(); ++segment)
        sum = sum + getCost(segment, graph.getPart(order, segment));
      return sum;
    };
    SplitCost least = addUp({});
    enumerateOrders(kNodes, [&](const SplitOrder &order) {
      least = std::min(least, addUp(order));
    });
    EXPECT_EQ(addUp(findCheapestOrder(graph, getCost)), least) << seed;
  }
}

namespace {
using Shape = SmallVector<int64_t>;

struct TextTensor {
  std::string name;
  Shape shape;
  StringRef element = "bf16";

  std::string getType() const {
    return formatv("tensor<{0:$[x]}x{1}>", llvm::iterator_range(shape),
                   element);
  }
};

/// Writes a model's IR. Weights are named w0, w1 and so on, and a linear
/// layer's is outputs by inputs.
class Net {
public:
  TextTensor input(Shape shape) {
    return define(formatv("input \"x{0}\" :", values), shape);
  }
  TextTensor linear(const TextTensor &x, int64_t outputs) {
    return tanh(apply("contract \"bi,oi->bo\" {0}",
                      {x, weight({outputs, x.shape[1]})},
                      {x.shape[0], outputs}));
  }
  TextTensor convolve(const TextTensor &x, int64_t outputs) {
    Shape shape = x.shape;
    shape[1] = outputs;
    return tanh(apply("convolution forward {0} strides [1, 1] padding [1, 1] "
                      "dilations [1, 1]",
                      {x, weight({outputs, x.shape[1], 3, 3})}, shape));
  }
  TextTensor lookUp(int64_t batch, int64_t rows, int64_t width) {
    TextTensor ids = define(formatv("input \"x{0}\" below {1} :", values, rows),
                            {batch}, "i32");
    TextTensor table = weight({rows, width});
    return define(formatv("gather {0}[{1}] dim 0 : ({2}, {3}) ->", table.name,
                          ids.name, table.getType(), ids.getType()),
                  {batch, width});
  }
  TextTensor concat(ArrayRef<TextTensor> parts) {
    Shape shape = parts.front().shape;
    for (const TextTensor &part : parts.drop_front())
      shape[1] += part.shape[1];
    return apply("concat {0} dim 1", parts, shape);
  }
  TextTensor flatten(const TextTensor &x) {
    return apply(
        "reshape {0}", x,
        {x.shape[0], llvm::product_of(ArrayRef(x.shape).drop_front())});
  }
  TextTensor add(const TextTensor &a, const TextTensor &b) {
    return map("arith.addf", {a, b});
  }
  TextTensor multiply(const TextTensor &a, const TextTensor &b) {
    return map("arith.mulf", {a, b});
  }
  std::string finish(const TextTensor &output) {
    TextTensor terms = map("arith.mulf", {output, output}, "f32");
    return formatv("oslo.model @net version 1 {{\n{0}oslo.loss {1} : {2}\n}",
                   text, terms.name, terms.getType());
  }

private:
  TextTensor define(const std::string &op, Shape shape,
                    StringRef element = "bf16") {
    TextTensor result{formatv("%v{0}", values++), shape, element};
    text += formatv("{0} = oslo.{1} {2}\n", result.name, op, result.getType());
    return result;
  }
  TextTensor weight(Shape shape) {
    return define(formatv("parameter \"w{0}\" normal(0.0, 0.1) :", weights++),
                  shape);
  }
  /// `op` has {0} for its operands.
  TextTensor apply(const std::string &op, ArrayRef<TextTensor> operands,
                   Shape shape, StringRef element = "bf16") {
    auto list = [&](auto get) {
      return llvm::join(llvm::map_to_vector(operands, get), ", ");
    };
    return define(
        formatv("{0} : ({1}) ->",
                formatv(op.c_str(), list(std::mem_fn(&TextTensor::name))),
                list(std::mem_fn(&TextTensor::getType))),
        shape, element);
  }
  TextTensor map(StringRef function, ArrayRef<TextTensor> operands,
                 StringRef element = "bf16") {
    StringRef term = StringRef("bchw").take_front(operands[0].shape.size());
    SmallVector<StringRef> terms(operands.size(), term);
    return apply(formatv("map \"{0}->{1}\" {2}({{0})", llvm::join(terms, ","),
                         term, function),
                 operands, operands[0].shape, element);
  }
  TextTensor tanh(const TextTensor &x) { return map("math.tanh", x); }

  std::string text;
  int values = 0, weights = 0;
};

/// A model on one layout of `tp` ranks.
class Trial {
public:
  Trial(const std::string &model, const Cluster &cluster, StringRef pins = "") {
    step = buildStep(model, context);
    if (!step)
      llvm::reportFatalUsageError("the model does not compile");
    problem.emplace(
        *step, Request{cluster, kNoLimit, llvm::cantFail(parsePins(pins))});
    layout.mesh = MeshAttr::get(&context, {{Axis::Tensor, cluster.devices}},
                                problem->batch);
  }

  SmallVector<TensorSplits> getFront() {
    return llvm::to_vector(SplitSearch(*problem).getFront(layout));
  }

  Plan getPlan(const TensorSplits &splits) {
    layout.splits = splits;
    return {layout, std::vector(problem->calls.size(),
                                PlacementAttr::get(&context, Placement()))};
  }
  /// From each segment as the real passes compile it.
  double estimateSeconds(const TensorSplits &splits) {
    Plan plan = getPlan(splits);
    Measurements measurements(*problem);
    return Estimator(measurements, plan.layout)
        .estimate(plan.placements)
        .time.getTotal();
  }
  /// The whole program.
  Candidate simulate(const TensorSplits &splits) {
    return assessPlan(*problem, getPlan(splits)).value().winner;
  }

  Sharding getSharding(const TensorSplits &splits) {
    layout.splits = splits;
    return llvm::cantFail(
        Sharding::create(problem->getModel(), problem->classes, layout));
  }

  /// Whether most of the weights of `calls` are split.
  bool splitsMost(const TensorSplits &splits, ArrayRef<CallOp> calls) {
    Sharding sharding = getSharding(splits);
    int64_t balance = 0;
    for (CallOp call : calls)
      for (ParameterOp weight : problem->classes.getWeights(call))
        balance += getByteSize(weight.getType()) *
                   (sharding.getLayout(weight).getSplitAxes() ? 49 : -51);
    return balance >= 0;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> step;
  std::optional<Problem> problem;
  Layout layout;
};
} // namespace

static Cluster getCluster(StringRef name) {
  return llvm::cantFail(parseCluster(name));
}

/// As in "w0:1".
static SmallVector<std::string> spell(const TensorSplits &splits) {
  return llvm::map_to_vector(splits, [](ParameterDimAttr split) {
    return formatv("{0}:{1}", StringRef(split.getParameter()), split.getDim())
        .str();
  });
}

static std::string writeMlp(int64_t batch, ArrayRef<int64_t> widths) {
  Net net;
  TextTensor x = net.input({batch, widths.front()});
  for (int64_t width : widths.drop_front())
    x = net.linear(x, width);
  return net.finish(x);
}

/// Of five kinds, each with at most five classes in its weights.
static std::string drawModel(unsigned seed) {
  std::mt19937 random(seed);
  auto draw = [&](int64_t least) { return least << random() % 4; };
  Net net;
  if (seed % 5 == 0)
    return writeMlp(draw(1024),
                    {draw(2048), draw(2048), draw(2048), draw(2048)});
  if (seed % 5 == 1) {
    TextTensor x = net.input({draw(1024), draw(2048)});
    int64_t shared = draw(2048);
    TextTensor deep = net.linear(net.linear(x, draw(2048)), shared);
    TextTensor shallow = net.linear(x, shared);
    return net.finish(net.linear(net.multiply(deep, shallow), draw(1024)));
  }
  if (seed % 5 == 2) {
    int64_t trunk = draw(256);
    TextTensor image = net.input({draw(8), 8, 16, 16});
    TextTensor x = net.convolve(image, trunk);
    for (int64_t inner : {draw(256), draw(256)})
      x = net.add(x, net.convolve(net.convolve(x, inner), trunk));
    return net.finish(x);
  }
  if (seed % 5 == 3) {
    TextTensor image = net.input({draw(8), 1, 16, 16});
    TextTensor skip = net.convolve(image, draw(128));
    TextTensor deep = net.convolve(skip, draw(256));
    return net.finish(net.convolve(net.concat({deep, skip}), draw(128)));
  }
  int64_t batch = draw(2048), width = draw(128);
  TextTensor user = net.lookUp(batch, draw(1 << 16), width);
  TextTensor item = net.lookUp(batch, draw(1 << 12), width);
  return net.finish(net.linear(net.multiply(user, item), draw(2048)));
}

/// How much slower the best of the front is than the best of all orders that
/// `isAllowed`, and which these two are.
static std::pair<double, std::string>
findLoss(Trial &trial, const SplitChoices &choices,
         function_ref<bool(const TensorSplits &)> isAllowed) {
  // Lists with the same estimate give the same program. Only those whose
  // estimate is near the best are worth simulating.
  constexpr double kNear = 1.1;
  std::map<double, TensorSplits> estimates;
  enumerateOrders(choices.nodes.size(), [&](const SplitOrder &order) {
    TensorSplits splits = llvm::map_to_vector(
        order, [&](unsigned node) { return choices.nodes[node].name; });
    if (isAllowed(splits))
      estimates.try_emplace(trial.estimateSeconds(splits), splits);
  });

  using Timed = std::pair<double, std::string>;
  auto time = [&](const TensorSplits &splits) {
    return Timed(trial.simulate(splits).getSeconds(),
                 llvm::join(spell(splits), " "));
  };
  Timed best{INFINITY, ""}, found = best;
  for (const auto &[seconds, splits] : estimates)
    if (seconds <= kNear * estimates.begin()->first)
      best = std::min(best, time(splits));
  for (const TensorSplits &splits : trial.getFront())
    if (isAllowed(splits))
      found = std::min(found, time(splits));
  return {found.first / best.first - 1, found.second + ", not " + best.second};
}

// $OSLO_SPLIT_DRAWS asks for more models.
TEST(Splits, AreAsFastAsAnyThatThePartitionerBuilds) {
  const char *draws = getenv("OSLO_SPLIT_DRAWS");
  for (int seed = 0; seed < (draws ? atoi(draws) : 30); ++seed) {
    Cluster cluster =
        getCluster(std::array{"h100:4", "a100-80g:16", "l40s:4"}[seed % 3]);
    // Odd seeds have replicas and micro-batches, and half of each are pinned.
    int64_t dp = 1 + seed % 2, microbatches = dp * dp;
    int64_t tp = std::min<int64_t>(cluster.devices / dp, 8);
    cluster.devices = tp * dp;
    // These steps take about a millisecond. Without the launches of the update,
    // which a sketch lacks, they behave like those of a large model.
    cluster.launchLatency = 0;
    bool isPinned = seed % 4 < 2;
    Trial trial(drawModel(seed), cluster,
                isPinned ? "tp=" + std::to_string(tp) : "");
    const Problem &problem = *trial.problem;
    trial.layout.zero = dp - 1;
    trial.layout.mesh = MeshAttr::get(&trial.context,
                                      {{Axis::Data, dp},
                                       {Axis::Microbatch, microbatches},
                                       {Axis::Tensor, tp}},
                                      problem.batch / dp / microbatches);

    SplitChoices choices(problem);
    auto [loss, which] =
        findLoss(trial, choices, [&](const TensorSplits &splits) {
          if (!isPinned)
            return trial.splitsMost(splits, problem.calls);
          return llvm::all_of(
              llvm::zip(problem.segments, choices.segments), [&](auto pair) {
                auto [call, segment] = pair;
                return segment.isSmall || trial.splitsMost(splits, call);
              });
        });
    if (draws)
      llvm::errs() << formatv("seed {0} loses {1:P2}: {2}\n", seed, loss,
                              which);
    EXPECT_LE(loss, 0.01) << "seed " << seed << " splits " << which;
  }
}

TEST(Splits, AlternateColumnsAndRowsAtAnyDepth) {
  SmallVector<int64_t> widths{1024};
  for (int64_t pair = 0; pair < 12; ++pair) {
    widths.append({16384 + 256 * pair, 1024 + 64 * pair});
  }
  Trial trial(writeMlp(4096, widths), getCluster("h100:4"), "tp=4");
  // The narrow dimensions may be split too, but only between the products.
  Sharding sharding = trial.getSharding(trial.getFront().front());
  for (ParameterOp weight : trial.problem->getModel().getOps<ParameterOp>()) {
    ArrayRef<int64_t> shape = weight.getType().getShape();
    EXPECT_TRUE(sharding.getLayout(weight).getSplits()[shape[0] < shape[1]])
        << weight.getName().str();
  }
}

TEST(Splits, TakeRowsOfNarrowTablesAndColumnsOfWideOnes) {
  for (auto [width, wanted] : {std::pair(2, "w0:0"), {512, "w0:1"}}) {
    Net net;
    Trial trial(net.finish(net.lookUp(8192, 1 << 22, width)),
                getCluster("h100:8"));
    EXPECT_THAT(spell(trial.getFront().front()), ElementsAre(wanted));
  }
}

TEST(Splits, ReachEachOfManyTablesSideBySide) {
  constexpr int64_t kTables = 26;
  Net net;
  SmallVector<TextTensor> features;
  for (int64_t table = 0; table < kTables; ++table)
    features.push_back(net.lookUp(4096, (1 << 24) + 512 * table, 2));
  Trial trial(net.finish(net.linear(net.concat(features), 16)),
              getCluster("h100:8"));
  Sharding sharding = trial.getSharding(trial.getFront().front());
  for (ParameterOp table : trial.problem->getModel().getOps<ParameterOp>())
    EXPECT_EQ(sharding.getLayout(table).getSplits()[0] != 0,
              table.getType().getDimSize(1) == 2)
        << table.getName().str();
}

/// Images that are large beside the filters, and then two large layers.
static std::string writeStemAndHead() {
  Net net;
  TextTensor x = net.input({64, 64, 16, 16});
  for (int64_t channels : {768, 800, 64})
    x = net.convolve(x, channels);
  x = net.flatten(x);
  return net.finish(net.linear(net.linear(x, 4096), 1024));
}

TEST(Splits, LeaveWholeWhatTheLinksAreTooSlowFor) {
  auto splitsStem = [](double linkSlowdown, StringRef pins) {
    Cluster cluster = getCluster("h100:8");
    cluster.intraNode.bandwidth /= linkSlowdown;
    Trial trial(writeStemAndHead(), cluster, pins);
    return trial.splitsMost(trial.getFront().front(), trial.problem->calls[1]);
  };
  EXPECT_TRUE(splitsStem(1, ""));
  EXPECT_FALSE(splitsStem(30, ""));
  EXPECT_TRUE(splitsStem(30, "tp=8"));
}

TEST(Splits, TradeTimeForMemory) {
  // Thin filters on large images are faster whole, but keep whole activations.
  Net net;
  TextTensor x = net.input({64, 8, 64, 64});
  for (int64_t channels : {32, 40, 48, 56, 64, 8})
    x = net.convolve(x, channels);
  Trial trial(net.finish(net.linear(net.flatten(x), 1024)),
              getCluster("l40s:4"));
  auto front =
      llvm::map_to_vector<0>(trial.getFront(), [&](const TensorSplits &splits) {
        return trial.simulate(splits);
      });
  ASSERT_GE(front.size(), 2U);
  for (auto [fast, lean] : llvm::zip(front, llvm::drop_begin(front))) {
    EXPECT_LT(fast.getSeconds(), lean.getSeconds());
    EXPECT_GT(fast.getPeak().device, lean.getPeak().device);
  }
}
