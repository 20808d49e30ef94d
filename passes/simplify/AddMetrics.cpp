//===- AddMetrics.cpp - What a cross-entropy tells of a model -------------===//

#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/SampleDims.h"

#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_ADDMETRICSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kTokensOutput = "tokens";

namespace {
class Describer {
public:
  explicit Describer(ModelOp model)
      : model(model), loss(cast<LossOp>(model.getBody()->back())), b(loss),
        samples(model) {}

  void run();

private:
  DenseSet<Operation *> findSources(Value value);
  GatherOp findEmbedding(CrossEntropyOp entropy);
  bool predictsNextToken(CrossEntropyOp entropy, InputOp tokens);
  Value withSamplesFirst(Value value);
  Value chooseBest(Value logits);
  Value findCounted(CrossEntropyOp entropy);
  void addMetrics(CrossEntropyOp entropy, const std::string &suffix,
                  bool isOfTokens);
  void addTokens(CrossEntropyOp entropy, GatherOp embedding);

  ModelOp model;
  LossOp loss;
  TensorBuilder b;
  SampleDims samples;
  DenseMap<Value, Value> best;
};
} // namespace

DenseSet<Operation *> Describer::findSources(Value value) {
  return findAncestors(
      model, [&](Operation *op) { return op == value.getDefiningOp(); });
}

/// A language model chooses, at each position, among the rows of a table that
/// it also looks up. Null for any other model.
GatherOp Describer::findEmbedding(CrossEntropyOp entropy) {
  ArrayRef<int64_t> shape = entropy.getLogits().getType().getShape();
  DenseSet<Operation *> sources = findSources(entropy.getLogits());
  for (GatherOp gather : model.getOps<GatherOp>())
    if (RankedTensorType table = gather.getTable().getType();
        shape.size() == 3 && sources.contains(gather) && table.getRank() > 1 &&
        table.getDimSize(gather.getDim()) == shape.back() &&
        !samples.get(gather.getPositions()).empty())
      return gather;
  return nullptr;
}

/// Either the labels are the tokens, shifted, or no position sees a later one.
bool Describer::predictsNextToken(CrossEntropyOp entropy, InputOp tokens) {
  DenseSet<Operation *> sources = findSources(entropy.getLabels());
  if (sources.contains(tokens) && llvm::any_of(sources, llvm::IsaPred<SliceOp>))
    return true;
  auto attentions = model.getOps<AttentionOp>();
  return !attentions.empty() &&
         llvm::all_of(attentions, std::mem_fn(&AttentionOp::getCausal));
}

Value Describer::withSamplesFirst(Value value) {
  std::string from = Indices::ofRank(getTensorType(value).getRank()), to = from;
  int64_t dim = samples.get(value).front().dim;
  std::rotate(to.begin(), to.begin() + dim, to.begin() + dim + 1);
  return b.map(from + "->" + to, value, [](ScalarBuilder &s) { return s[0]; });
}

/// It keeps the last dimension, with an extent of 1.
Value Describer::chooseBest(Value logits) {
  Value &chosen = best[logits];
  if (RankedTensorType type = getTensorType(logits); !chosen)
    chosen = TopKOp::create(
        b, withExtent(type, type.getRank() - 1, 1).clone(b.getI32Type()),
        logits);
  return chosen;
}

/// 1 for each label that the loss counts, and else 0.
Value Describer::findCounted(CrossEntropyOp entropy) {
  auto isScaled = [&](Value terms) {
    auto map = terms.getDefiningOp<MapOp>();
    return map && llvm::is_contained(map.getInputs(), entropy.getResult()) &&
           llvm::is_contained(map.getParsedIndices().operands,
                              map.getParsedIndices().result);
  };
  SmallVector<Value> operands{entropy.getLabels()};
  for (auto [terms, weights] : llvm::zip(loss.getTerms(), loss.getWeights()))
    if (operands.size() == 1 && (terms == entropy || isScaled(terms)) &&
        getTensorType(terms).getShape() == entropy.getType().getShape())
      operands.push_back(weights);
  return b.map(operands, [&](ScalarBuilder &s) {
    Scalar counts = s.i32(0) <= s[0];
    if (operands.size() > 1)
      counts = counts & ~s[1].equals(s.f32(0));
    return counts.toFloat();
  });
}

void Describer::addMetrics(CrossEntropyOp entropy, const std::string &suffix,
                           bool isOfTokens) {
  auto addMetric = [&](const std::string &name, Value terms, Value weights) {
    samples.copy(entropy, terms);
    samples.copy(entropy, weights);
    terms = withSamplesFirst(terms);
    MetricOp::create(b, name + suffix, terms, withSamplesFirst(weights));
  };
  Value counted = findCounted(entropy);
  if (isOfTokens)
    addMetric("perplexity", entropy, counted);
  Value chosen = chooseBest(entropy.getLogits());
  std::string all = Indices::ofRank(getTensorType(chosen).getRank());
  std::string rows = all.substr(0, all.size() - 1);
  Value hits =
      b.map(all + "," + rows + "->" + all, {chosen, entropy.getLabels()},
            [](ScalarBuilder &s) { return s[0].equals(s[1]).toFloat(); });
  addMetric("accuracy", hits,
            b.map(rows + "->" + all, counted, getTensorType(hits),
                  [](ScalarBuilder &s) { return s[0]; }));
}

/// A language model's other outputs are too large to write unasked.
void Describer::addTokens(CrossEntropyOp entropy, GatherOp embedding) {
  auto outputs = llvm::to_vector(model.getOps<OutputOp>());
  const auto *logits = llvm::find_if(outputs, [&](OutputOp output) {
    RankedTensorType type = getTensorType(output.getValue());
    return type.getRank() == 3 && isFloatTensor(output.getValue()) &&
           type.getDimSize(2) == entropy.getLogits().getType().getDimSize(2);
  });
  if (logits == outputs.end() || llvm::any_of(outputs, [](OutputOp output) {
        return output.getName() == kTokensOutput || output.getNextToken();
      }))
    return;
  for (OutputOp output : outputs)
    output.setOptional(true);

  Value chosen = chooseBest(OutputOp(*logits).getValue());
  ArrayRef<int64_t> shape = getTensorType(chosen).getShape().drop_back();
  auto tokens = embedding.getPositions().getDefiningOp<InputOp>();
  bool isNext = tokens && tokens.getType().getShape() == shape &&
                predictsNextToken(entropy, tokens);
  OutputOp::create(b, b.getStringAttr(kTokensOutput), chosen,
                   b.getDenseI64ArrayAttr(shape), /*optional=*/nullptr,
                   isNext ? tokens.getNameAttr() : nullptr,
                   isNext ? b.getUnitAttr() : nullptr);
}

/// Before the last position, which has no label, was cut off.
static Value getWholeLogits(CrossEntropyOp entropy) {
  auto slice = entropy.getLogits().getDefiningOp<SliceOp>();
  bool dropsLast = slice && slice.getDim() == 1 && slice.getStart() == 0 &&
                   slice.getType().getRank() == 3;
  return dropsLast ? slice.getInput() : entropy.getLogits();
}

void Describer::run() {
  DenseSet<Operation *> evaluated =
      findOpsOfMode(model, /*isTraining=*/false, llvm::IsaPred<LossOp>);
  auto entropies = llvm::filter_to_vector(
      model.getOps<CrossEntropyOp>(), [&](CrossEntropyOp entropy) {
        SmallVector<SampleDim> dims = samples.get(entropy);
        return evaluated.contains(entropy) && !dims.empty() &&
               entropy.getType().getDimSize(dims.front().dim) ==
                   model.getBatchSize();
      });
  bool hasMetrics = !model.getOps<MetricOp>().empty();
  bool hasOutputs = !model.getOps<OutputOp>().empty();
  for (auto [index, entropy] : llvm::enumerate(entropies)) {
    b.setLoc(entropy.getLoc());
    std::string suffix =
        entropies.size() > 1 ? "_" + std::to_string(index + 1) : "";
    GatherOp embedding = findEmbedding(entropy);
    if (!hasMetrics)
      addMetrics(entropy, suffix, /*isOfTokens=*/bool(embedding));
    if (Value logits = getWholeLogits(entropy); !hasOutputs) {
      samples.copy(entropy, logits);
      OutputOp::create(b, b.getStringAttr("logits" + suffix),
                       withSamplesFirst(logits), /*stored=*/nullptr,
                       /*optional=*/nullptr, /*feeds=*/nullptr,
                       /*next_token=*/nullptr);
    }
    if (embedding)
      addTokens(entropy, embedding);
  }
}

namespace {
struct AddMetricsPass : oslo::impl::AddMetricsPassBase<AddMetricsPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    if (!model->isForwardOnly() && !(*model)->hasAttr(kNoEvaluationAttr))
      Describer(*model).run();
  }
};
} // namespace
